//! What a load found and did.

use geostrata_load::{Fault, LoadReport, RECORDED_FAULTS};

use super::outcome::counts_line;
use crate::text::{Line, RED, YELLOW, columns, count, number};

/// Each table's share, the rows overwritten, the check errors and the rejected rows.
pub fn load_lines(report: &LoadReport) -> Vec<Line> {
    let mixed = report.tables.windows(2).any(|two| two[0].commit_type != two[1].commit_type);
    let tables = report.tables.iter().map(|table| {
        let others = [
            (table.unchanged, "unchanged"),
            (table.skipped, "skipped"),
            (table.rejected, "rejected"),
        ];
        let others = others.into_iter().filter(|(rows, _)| *rows > 0);
        let changed = (table.counts.total() > 0).then(|| counts_line(table.counts, ""));
        let parts = changed
            .into_iter()
            .chain(others.map(|(rows, what)| format!("{} {what}", number(rows)).into()));
        vec![
            Line::from(table.table.as_str()).indented(2),
            parts.reduce(|line, part| line.then(", ").then(part)).unwrap_or("no rows".into()),
            if mixed { table.commit_type.name() } else { "" }.into(),
        ]
    });
    let mut lines = columns(&[], tables);
    if !report.tables.is_empty() {
        let shares = report
            .overwritten
            .iter()
            .map(|o| format!("{} of batch {}", count(o.rows, "row"), o.batch));
        let shares = shares.reduce(|all, share| format!("{all}, {share}"));
        lines.push(
            format!("Rows of earlier batches overwritten: {}", shares.as_deref().unwrap_or("none"))
                .into(),
        );
    }
    if report.error_count > 0 {
        lines.push(Line::styled(RED, format!("{}:", count(report.error_count, "check error"))));
        lines.extend(fault_lines(&report.errors, report.error_count));
    }
    if report.rejected > 0 {
        lines.push(Line::styled(YELLOW, format!("{}:", count(report.rejected, "rejected row"))));
        lines.extend(fault_lines(&report.rejected_rows, report.rejected));
    }
    lines
}

fn fault_lines(faults: &[Fault], total: u64) -> Vec<Line> {
    let shown = &faults[..faults.len().min(RECORDED_FAULTS)];
    let rows = shown.iter().map(|fault| {
        let line = fault.line.map(|line| line.to_string()).unwrap_or_default();
        let column = match fault.column.split_once(',') {
            Some((first, rest)) if rest.contains(',') => format!("{first},…"),
            _ => fault.column.clone(),
        };
        [fault.file.clone(), line, column, fault.check.to_string(), fault.message.clone()]
            .map(Line::from)
            .to_vec()
    });
    let mut lines = columns(&["FILE", "LINE", "COLUMN", "CHECK", "PROBLEM"], rows);
    let more = total - shown.len() as u64;
    lines.extend((more > 0).then(|| format!("and {} more", number(more)).into()));
    lines.into_iter().map(|line| line.indented(2)).collect()
}
