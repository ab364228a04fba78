//! Ordering boxes along a Hilbert curve, so that neighbours in order are neighbours in space.

/// Four levels of the curve at a time. The index is the orientation and four bits each of x and y;
/// the entry is the next orientation and eight bits of distance.
///
/// In an orientation, bit 0 says that x and y are swapped, and bit 1 that both are mirrored.
static STEPS: [u16; 1024] = {
    let mut steps = [0; 1024];
    let mut index = 0;
    while index < steps.len() {
        let (mut orientation, mut distance, mut level) = (index >> 8, 0, 4);
        while level > 0 {
            level -= 1;
            let mirror = orientation >> 1;
            let (x, y) = (((index >> (4 + level)) & 1) ^ mirror, ((index >> level) & 1) ^ mirror);
            let (x, y) = if orientation & 1 == 0 { (x, y) } else { (y, x) };
            distance = (distance << 2) | (x << 1) | (x ^ y);
            if y == 0 {
                orientation ^= 1 | (x << 1);
            }
        }
        steps[index] = ((orientation << 8) | distance) as u16;
        index += 1;
    }
    steps
};

/// The distance along the curve to a cell of a 65,536 by 65,536 grid.
fn distance(x: u16, y: u16) -> u32 {
    let (mut step, mut distance) = (0, 0);
    for shift in [12, 8, 4, 0] {
        step =
            STEPS[usize::from((step & 0x300) | (((x >> shift) & 15) << 4) | ((y >> shift) & 15))];
        distance = (distance << 8) | u32::from(step & 0xff);
    }
    distance
}

/// The indices of `[x0, y0, x1, y1]` boxes, ordered along a Hilbert curve through their centres.
///
/// Boxes in one cell keep their order. Those without a finite centre go to the edge of the grid.
pub fn hilbert_order(boxes: &[[f32; 4]]) -> Vec<u32> {
    let centre = |bounds: &[f32; 4], axis: usize| {
        (f64::from(bounds[axis]) + f64::from(bounds[axis + 2])) / 2.0
    };
    let (mut low, mut high) = ([f64::INFINITY; 2], [f64::NEG_INFINITY; 2]);
    for bounds in boxes {
        for axis in 0..2 {
            let at = centre(bounds, axis);
            if at.is_finite() && !(low[axis]..=high[axis]).contains(&at) {
                (low[axis], high[axis]) = (low[axis].min(at), high[axis].max(at));
            }
        }
    }
    // Square cells keep the runs of a long, thin region compact.
    let scale = f64::from(u16::MAX) / (high[0] - low[0]).max(high[1] - low[1]);
    let cell = |bounds, axis| ((centre(bounds, axis) - low[axis]) * scale) as u16;
    let keyed = boxes
        .iter()
        .zip(0..)
        .map(|(bounds, index)| (distance(cell(bounds, 0), cell(bounds, 1)), index));
    radix_sort(keyed.collect()).into_iter().map(|(_, index)| index).collect()
}

/// A stable sort by the first of each pair.
fn radix_sort(mut items: Vec<(u32, u32)>) -> Vec<(u32, u32)> {
    const BITS: usize = 11;
    let digit = |key: u32, pass: usize| (key as usize >> (pass * BITS)) & ((1 << BITS) - 1);
    let mut slots = [[0u32; 1 << BITS]; 3];
    for &(key, _) in &items {
        (0..3).for_each(|pass| slots[pass][digit(key, pass)] += 1);
    }
    let mut sorted = vec![(0, 0); items.len()];
    for (pass, slots) in slots.iter_mut().enumerate() {
        slots.iter_mut().fold(0, |start, slot| start + std::mem::replace(slot, start));
        for &item in &items {
            let slot = &mut slots[digit(item.0, pass)];
            sorted[*slot as usize] = item;
            *slot += 1;
        }
        std::mem::swap(&mut items, &mut sorted);
    }
    items
}
