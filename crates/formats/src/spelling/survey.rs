//! What one pass over a whole table learns of each column.

use geostrata_model::convert::{Inference, quote};
use geostrata_model::{Type, hint};

use super::rivals::Rivals;
use super::{
    Convention, DATES, DateOrder, NUMBERS, Reading, doubt, is_exponent_code, is_mistyped_number,
    short_date,
};
use crate::doubt::{Doubt, Target};
use crate::text::Shapes;

/// How many cells of a text column are looked at to see whether most of them are values.
const WEIGHED_CELLS: u64 = 100;

/// The cells of one column, summed up.
#[derive(Clone)]
pub struct Survey {
    /// All cells as they are written.
    plain: Inference,
    /// The cells that need no convention, such as `12` and `2024-12-31`.
    neutral: Inference,
    numbers: Rivals,
    dates: Rivals,
    /// The cells that are not plain, as dates whose year may have two digits.
    short_dates: Inference,
    pub(crate) shapes: Shapes,
    /// Whether a value is not marked as text, by quotes or by the type of its cell.
    pub(crate) has_bare: bool,
    /// Whether a cell is a plain number with a decimal point.
    has_point: bool,
    /// Whether a cell is a number with both marks, as in `1.234,5`.
    has_both_marks: bool,
    /// How many cells are plain numbers or dates, and how many are words.
    values: u64,
    words: u64,
    first_word: Option<String>,
    /// Whether that first word looks like a mistyped number.
    starts_with_typo: bool,
    /// Whether a cell is empty without being quoted.
    pub(crate) has_null: bool,
    scratch: [String; 2],
}

impl Default for Survey {
    fn default() -> Self {
        Self::named("")
    }
}

impl Survey {
    pub(crate) fn named(name: &str) -> Self {
        Self {
            plain: Inference::default(),
            neutral: Inference::default(),
            numbers: Rivals::new(NUMBERS),
            dates: Rivals::new(DATES),
            short_dates: Inference::default(),
            shapes: Shapes::new(name),
            has_bare: false,
            has_point: false,
            has_both_marks: false,
            values: 0,
            words: 0,
            first_word: None,
            starts_with_typo: false,
            has_null: false,
            scratch: Default::default(),
        }
    }

    /// Whether the column is text, whatever else may follow.
    #[inline]
    pub(crate) fn is_only_text(&self) -> bool {
        self.plain.is_text()
            && self.numbers.has_stranger
            && self.dates.has_stranger
            && self.short_dates.is_text()
            && self.shapes.is_ruled_out()
            && self.values + self.words >= WEIGHED_CELLS
    }

    /// Takes in a cell that is not null.
    #[inline]
    pub fn add(&mut self, text: &str) {
        self.add_at(text, 0);
    }

    /// Takes in a cell of a sheet that has a type of its own, and so follows no convention.
    pub(crate) fn add_typed(&mut self, kind: Inference) {
        self.plain.merge(kind);
        self.neutral.merge(kind);
        self.shapes.has_other = true;
        self.has_bare = true;
        self.values += u64::from(!kind.is_text());
    }

    /// Like `add`, for a cell whose row is found again by `start`.
    #[inline]
    pub(crate) fn add_at(&mut self, text: &str, start: usize) {
        let scratch = &mut self.scratch;
        let mut kind = Inference::default();
        kind.add(text);
        let has_point = kind == Inference::FLOAT && text.bytes().any(|byte| byte == b'.');
        if kind == Inference::FLOAT && !has_point && is_exponent_code(text) {
            kind = Inference::TEXT;
        }
        self.plain.merge(kind);
        if !self.shapes.is_ruled_out() && !kind.is_blank() {
            self.shapes.add(text, start);
        }
        self.values += u64::from(!kind.is_text() && !kind.is_blank());
        if kind.is_text() {
            self.words += 1;
            // Digits alone are a code, such as 0042.
            if self.first_word.is_none() && !text.bytes().all(|byte| byte.is_ascii_digit()) {
                self.first_word = Some(quote(text));
                self.starts_with_typo = is_mistyped_number(text);
            }
            if self.numbers.add(text, scratch) {
                self.numbers.is_needed = true;
                self.has_both_marks |= text.contains('.') && text.contains(',');
            }
            self.dates.is_needed |= self.dates.add(text, scratch);
            if !self.short_dates.is_text() {
                self.short_dates.merge(short_date(text, &mut scratch[0]));
            }
        } else if !has_point {
            self.neutral.merge(kind);
        } else {
            (self.has_point, self.dates.has_stranger) = (true, true);
            if self.numbers.survivor() == Some(0) {
                self.numbers.seen[0].merge(kind);
            } else if !self.numbers.add(text, scratch) {
                self.numbers.merge_seen([kind, Inference::TEXT]);
            }
        }
    }

    /// Takes in what was found further down the column.
    pub fn merge(&mut self, later: Self) {
        self.plain.merge(later.plain);
        self.neutral.merge(later.neutral);
        self.numbers.merge(later.numbers);
        self.dates.merge(later.dates);
        self.short_dates.merge(later.short_dates);
        self.shapes.merge(&later.shapes);
        self.has_bare |= later.has_bare;
        self.has_point |= later.has_point;
        self.has_both_marks |= later.has_both_marks;
        self.has_null |= later.has_null;
        self.values += later.values;
        self.words += later.words;
        if self.first_word.is_none() {
            self.first_word = later.first_word;
            self.starts_with_typo = later.starts_with_typo;
        }
    }

    /// Whether no cell holds anything.
    pub(crate) fn is_blank(&self) -> bool {
        self.plain.is_blank()
    }

    /// How the cells are read when `ty` is asked for.
    pub fn reading(&self, ty: Type, habits: Habits) -> Reading {
        match ty {
            Type::Date | Type::Timestamp | Type::Instant if self.plain.is_text() => {
                self.date_reading(habits)
            }
            Type::Int16
            | Type::Int32
            | Type::Int64
            | Type::Float32
            | Type::Float64
            | Type::Decimal(..) => self.number_reading(habits),
            _ => Reading::Plain,
        }
    }

    fn date_reading(&self, habits: Habits) -> Reading {
        habits.date_order.map_or_else(|| self.dates.reading(), Reading::Stated)
    }

    fn number_reading(&self, habits: Habits) -> Reading {
        let (numbers, is_plain) = (&self.numbers, !self.plain.is_text());
        let is_open = numbers.reading() == Reading::Open(NUMBERS);
        // Where the column leaves it open, a mark is decimal if it is so in the rest of the file.
        let mark = numbers.ambiguous.as_ref().map(|cell| NUMBERS[usize::from(cell.contains(','))]);
        let is_one_mark =
            !numbers.has_stranger && (is_plain || numbers.seen[0].ty() == Type::Int64);
        match mark {
            Some(mark)
                if is_open && habits.has_typed_numbers && habits.decimal_mark != Some(mark) =>
            {
                numbers.reading()
            }
            _ if !habits.is_continental && !numbers.is_needed => Reading::Plain,
            // Here a decimal comma among points is a slip, and must not turn 1.234 into 1234.
            _ if !habits.is_continental
                && self.has_point
                && !self.has_both_marks
                && numbers.seen[0].is_text() =>
            {
                Reading::Plain
            }
            Some(mark) if is_open && is_one_mark && habits.decimal_mark == Some(mark) => {
                Reading::Settled(mark)
            }
            Some(_) if is_open => numbers.reading(),
            _ if is_plain => Reading::Plain,
            _ => numbers.reading(),
        }
    }

    /// The type of a new column, and why it is text if it might have been something else.
    pub(crate) fn ty(&self, habits: Habits) -> (Type, Option<String>) {
        if self.shapes.is_geometry() {
            return (Type::Geometry, None);
        }
        if let Some(ty) = self.type_with_short_years() {
            let doubt = "its dates have years of two digits; give the date order, dmy or mdy";
            return habits.date_order.map_or((Type::Text, Some(doubt.into())), |_| (ty, None));
        }
        let (ty, doubt) = if self.dates.is_needed {
            self.respelled(&self.dates, self.date_reading(habits))
        } else if habits.is_continental || self.has_clear_numbers(habits) {
            self.respelled(&self.numbers, self.number_reading(habits))
        } else {
            (self.plain.ty(), None)
        };
        // Quotes mean text where a writer could have left them off. Those who quote every name
        // quote all but numbers, and a decimal comma is quoted out of habit.
        let quotes_tell = habits.has_bare
            && match ty {
                Type::Empty => false,
                // Older GDAL quotes every integer, whatever it leaves bare.
                Type::Int64 => habits.has_bare_integers,
                Type::Float64 => !self.numbers.is_needed,
                _ if self.dates.is_needed && habits.date_order.is_some() => false,
                _ => !habits.quotes_names && habits.separator.is_some(),
            };
        // Digits in groups with no decimals may well be a code.
        let is_grouped = ty == Type::Int64 && self.numbers.is_needed;
        if is_grouped || (quotes_tell && !self.has_bare) {
            let is_in_sheet = habits.separator.is_none() && !self.has_bare;
            return (Type::Text, is_in_sheet.then(|| "its numbers are stored as text".into()));
        }
        (ty, doubt.or_else(|| self.why_text(habits).filter(|_| ty == Type::Text)))
    }

    /// The column's type, if it holds dates and some of their years have two digits.
    fn type_with_short_years(&self) -> Option<Type> {
        let mut as_dates = self.neutral;
        as_dates.merge(self.short_dates);
        let has_short_years = self.dates.has_stranger
            && !self.has_point
            && !self.short_dates.is_blank()
            && !as_dates.is_text();
        has_short_years.then(|| as_dates.ty())
    }

    /// Why the column, which is called `name`, should not go into just any column of a table.
    pub(crate) fn doubt(&self, name: &str, habits: Habits) -> Option<Doubt> {
        let keep_text = || hint!("; to keep it as text, import with " {force = true});
        let name_order =
            || hint!("add " {date_order = "dmy"} " or " {date_order = "mdy"} {..keep_text()});
        let is_text_by_doubt = self.ty(habits).1.is_some();
        let open_cell = |rivals: &Rivals| {
            let is_open = !rivals.has_stranger && matches!(rivals.reading(), Reading::Open(_));
            rivals.ambiguous.clone().filter(|_| is_open)
        };
        let word = self.first_word.as_deref().unwrap_or_default();
        let (target, message, hint) = if is_text_by_doubt && self.type_with_short_years().is_some()
        {
            (
                Target::Untyped,
                format!("{word} looks like a date with a year of two digits"),
                name_order(),
            )
        } else if let Some(cell) =
            open_cell(&self.dates).filter(|_| is_text_by_doubt && habits.date_order.is_none())
        {
            (Target::Untyped, doubt(&cell, DATES), name_order())
        } else if is_text_by_doubt && self.starts_with_typo {
            let message = format!("{word} looks like a mistyped number");
            (Target::Untyped, message, hint!("correct it" {..keep_text()}))
        } else {
            // Where commas separate, the point is the decimal mark.
            let may_group = habits.separator.is_some_and(|separator| separator != b',');
            let cell = open_cell(&self.numbers).filter(|cell| may_group && cell.contains('.'))?;
            let hint = hint!(
                "write whole numbers without points; or if it has decimals, make the column a number with "
                {strata table alter {widen_column}}
            );
            (Target::Integers, doubt(&cell, NUMBERS), hint)
        };
        Some(Doubt { column: name.to_owned(), target, message, hint })
    }

    /// Whether a file without semicolons leaves no doubt that cells like `1,5` are numbers.
    /// Where commas separate, or in a sheet, such a cell is as likely to be a list.
    fn has_clear_numbers(&self, habits: Habits) -> bool {
        self.numbers.is_needed
            && self.has_bare
            && match self.number_reading(habits) {
                Reading::Settled(Convention::DecimalComma) => {
                    habits.decimal_mark == Some(Convention::DecimalComma)
                        && habits.separator.is_some_and(|separator| separator != b',')
                }
                Reading::Settled(_) => true,
                _ => false,
            }
    }

    /// What keeps a column from being numbers or dates, if it looks meant to be.
    fn why_text(&self, habits: Habits) -> Option<String> {
        let cell = self.first_word.as_ref()?;
        if self.numbers.is_needed && !self.numbers.has_stranger && !habits.is_continental {
            return Some(format!("{cell} may be a number, but is not written like 1234.5"));
        }
        (self.values > self.words).then(|| format!("{cell} is unlike most of its values"))
    }

    fn respelled(&self, rivals: &Rivals, reading: Reading) -> (Type, Option<String>) {
        let under = |index: usize| {
            let mut seen = self.neutral;
            seen.merge(rivals.seen[index]);
            seen.ty()
        };
        match (reading, &rivals.ambiguous) {
            (Reading::Plain, _) => (self.plain.ty(), None),
            _ if rivals.has_stranger || (self.dates.is_needed && self.numbers.is_needed) => {
                (Type::Text, None)
            }
            (Reading::Settled(convention), _) => {
                (under(usize::from(convention == rivals.conventions[1])), None)
            }
            // A date in the other order is reported when the rows are read.
            (Reading::Stated(_), _) => {
                let mut seen = self.neutral;
                seen.merge(rivals.either);
                (seen.ty(), None)
            }
            (Reading::Open(DATES), Some(cell)) => (
                Type::Text,
                Some(format!("{}; give the date order, dmy or mdy", doubt(cell, DATES))),
            ),
            (Reading::Open(_), None) => (under(0), None),
            (Reading::Open(both), Some(cell)) => (Type::Text, Some(doubt(cell, both))),
            (Reading::Mixed(_), _) => (Type::Text, Some("its cells follow two conventions".into())),
        }
    }
}

/// What the file as a whole says of the program that wrote it.
#[derive(Clone, Copy)]
pub struct Habits {
    /// None in a sheet.
    separator: Option<u8>,
    /// Whether it separates by semicolons, as is done where the comma is the decimal mark.
    is_continental: bool,
    /// The decimal mark, if the columns that settle it agree.
    decimal_mark: Option<Convention>,
    date_order: Option<DateOrder>,
    /// Whether any value is not quoted.
    has_bare: bool,
    /// Whether a column of integers has such a value.
    has_bare_integers: bool,
    /// Whether the header quotes every name, needed or not.
    pub(crate) quotes_names: bool,
    /// Whether it is a sheet that stores numbers as such, so that one in a text cell was typed or
    /// pasted in some country's spelling.
    pub(crate) has_typed_numbers: bool,
}

impl Habits {
    /// The habits of a file with these columns. A sheet has no separator.
    pub fn of<'a>(
        columns: impl IntoIterator<Item = &'a Survey>,
        separator: Option<u8>,
        date_order: Option<DateOrder>,
    ) -> Self {
        let columns = Vec::from_iter(columns);
        // A sheet marks every text as such, whether or not it has cells of other types.
        let is_sheet = separator.is_none();
        let numeric =
            columns.iter().map(|column| &column.numbers).filter(|numbers| !numbers.has_stranger);
        let mut marks = numeric.filter_map(Rivals::survivor);
        let decimal_mark = marks.next().filter(|&first| marks.all(|other| other == first));
        Self {
            is_continental: separator == Some(b';'),
            separator,
            date_order,
            decimal_mark: decimal_mark.map(|index| NUMBERS[index]),
            has_bare: is_sheet || columns.iter().any(|column| column.has_bare),
            has_bare_integers: is_sheet
                || columns.iter().any(|column| column.has_bare && column.plain.ty() == Type::Int64),
            quotes_names: false,
            has_typed_numbers: false,
        }
    }
}
