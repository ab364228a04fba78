use geostrata_model::{Field, Type};

use crate::site::Site;

fn extremes() -> Site {
    let site = Site::empty();
    let columns = [
        ("id", Type::Int64),
        ("big", Type::Int64),
        ("small", Type::Int32),
        ("price", Type::Decimal(20, 2)),
        ("vast", Type::Decimal(38, 0)),
    ];
    site.define("t", columns.map(|(name, ty)| Field::new(name, ty)).into(), &["id"]);
    let nines = "9".repeat(38);
    site.run(&format!(
        "INSERT INTO t VALUES (1, 9223372036854775807, 1, 99.99, {nines}),
         (2, 9007199254740993, 2, 12345678901234567.89, {nines}),
         (3, -9223372036854775808, -2147483648, 1234567.14, -{nines}), (4, NULL, NULL, NULL, NULL)"
    ));
    site
}

#[test]
fn what_overflows_fails_and_changes_nothing() {
    let site = extremes();
    for text in [
        "SELECT sum(big) FROM t WHERE id < 3",
        "SELECT sum(DISTINCT big), count(DISTINCT id) FROM t WHERE id < 3",
        "SELECT sum(big) FROM t GROUP BY id < 3",
        "SELECT sum(big) OVER (ORDER BY id ROWS 1 PRECEDING) FROM t",
        "SELECT sum(vast) FROM t WHERE id < 3",
        "SELECT 1 << 64",
        "SELECT DATE '2020-01-01' - 9223372036854775807",
        "SELECT big + DATE '2020-01-01' FROM t",
        "SELECT CAST(1e300 AS REAL)",
        "UPDATE t SET big = big + 1",
        "UPDATE t SET big = -big",
        "UPDATE t SET big = big << 1",
        "UPDATE t SET big = (SELECT sum(big) FROM t WHERE id < 3)",
    ] {
        site.refuses(text, "overflow");
    }
    site.refuses("UPDATE t SET small = -small", "2147483648");
    site.refuses("UPDATE t SET big = floor(big) WHERE id = 2", "lost its last digits");
}

#[test]
fn a_date_moves_by_whole_days_over_any_number_of_centuries() {
    let moved =
        "SELECT DATE '2020-03-01' - 1, 146097 + DATE '2020-03-01', DATE '2020-03-01' + NULL::INT";
    assert_eq!(Site::empty().ask(moved), "2020-02-29,2420-03-01,");
    assert_eq!(Site::empty().ask("SELECT DATE '9999-12-31' + 1 > DATE '2020-01-01'"), "true");
}

#[test]
fn what_fits_is_exact() {
    extremes().gives(&[
        ("SELECT sum(big), sum(small) FROM t", "9007199254740992,-2147483645"),
        ("SELECT sum(vast) = max(vast), sum(price) FROM t", "true,12345678902469235.02"),
        ("SELECT sum(small) FROM t GROUP BY id % 2 ORDER BY 1", "-2147483647;2"),
        ("SELECT sum(DISTINCT id / 2), count(DISTINCT small) FROM t", "3,3"),
        ("SELECT sum(id) OVER (ORDER BY id ROWS 1 PRECEDING) FROM t", "1;3;5;7"),
        ("SELECT sum(big) IS NULL FROM t WHERE id = 4", "true"),
        ("SELECT -id, 1 << id, -8 >> 64 FROM t WHERE -id = -2", "-2,4,-1"),
        (
            "SELECT rank() OVER (ORDER BY id) - rank() OVER (ORDER BY -id) FROM t ORDER BY id",
            "-3;-1;1;3",
        ),
        ("SELECT id FROM t WHERE price = 12345678901234567.89", "2"),
        ("SELECT id FROM t WHERE price IN (1234567.14, 12345678901234567.89)", "2;3"),
        ("SELECT id FROM t WHERE price BETWEEN 1234567.14 AND 1234567.14", "3"),
        ("SELECT id FROM t WHERE price = '99.994' OR price = '1234567.140'", "3"),
        ("SELECT price * '2.5', price || '007' FROM t WHERE id = 1", "249.975,99.99007"),
        ("SELECT count(*) FROM t WHERE price < sqrt(id) * 1e300", "3"),
        ("SELECT price + -12345678901234567.88 FROM t WHERE id = 2", "0.01"),
        ("SELECT coalesce(price, 1234567.89) FROM t WHERE id = 4", "1234567.89"),
        ("SELECT CAST(12345678901234567.89 AS DECIMAL(20, 2))", "12345678901234567.89"),
        ("SELECT 0.50000000000000000000001 + 1", "1.5"),
    ]);
}

#[test]
fn casts_round_in_conditions_as_they_do_in_results() {
    extremes().gives(&[
        ("SELECT CAST(3.7 AS INT), CAST(-2.5 AS INT), CAST(1.005 AS DECIMAL(4, 2))", "4,-3,1.01"),
        ("SELECT CAST(sqrt(id) AS INT) FROM t", "1;1;2;2"),
        ("SELECT id FROM t WHERE CAST(price AS BIGINT) = 100", "1"),
        ("SELECT id FROM t WHERE CAST(price AS DECIMAL(20, 1)) = 1234567.1", "3"),
        ("SELECT count(*) FROM t WHERE TRY_CAST(big AS INT) > CAST(0 AS INT)", "0"),
    ]);
}
