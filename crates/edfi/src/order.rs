//! Dependency order: parents before the tables that refer to them.

/// That one thing refers to another.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Edge {
    pub parent: usize,
    pub child: usize,
    /// Whether every row of the child has a parent.
    pub required: bool,
}

/// For each of `count` things a level from 1, above those of its parents. A cycle is broken at a
/// reference that may be left out, if it has one.
pub(crate) fn levels(count: usize, edges: &[Edge]) -> Vec<usize> {
    let mut parents = vec![Vec::new(); count];
    for required in [true, false] {
        for edge in edges.iter().filter(|edge| edge.required == required) {
            if !descends(&parents, edge.parent, edge.child) {
                parents[edge.child].push(edge.parent);
            }
        }
    }
    let mut levels = vec![1; count];
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for (child, parents) in parents.iter().enumerate() {
            let level = parents.iter().map(|&parent| levels[parent] + 1).max().unwrap_or(1);
            changed |= std::mem::replace(&mut levels[child], level) != level;
        }
    }
    levels
}

fn descends(parents: &[Vec<usize>], from: usize, ancestor: usize) -> bool {
    let (mut seen, mut waiting) = (vec![false; parents.len()], vec![from]);
    while let Some(next) = waiting.pop() {
        if !std::mem::replace(&mut seen[next], true) {
            waiting.extend(&parents[next]);
        }
    }
    seen[ancestor]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cycle_is_broken_at_its_optional_reference() {
        let edge = |parent, child, required| Edge { parent, child, required };
        let edges = [edge(0, 1, false), edge(1, 0, true), edge(0, 2, true), edge(2, 2, false)];
        assert_eq!(levels(4, &edges), [2, 1, 3, 1]);
    }
}
