//! Small pieces of the page.

use crate::events::escape;

/// Control characters are spelled out too, since some would reorder the text around them.
pub fn text(raw: &str) -> String {
    html_escape::encode_quoted_attribute(&escape(raw)).into_owned()
}

/// Three significant digits or all whole ones, in groups of three.
pub fn number(value: f64) -> String {
    let places = match value {
        _ if value.fract() == 0.0 => 0,
        100.0.. => 0,
        10.0.. => 1,
        1.0.. => 2,
        _ => 3,
    };
    let mut digits = format!("{value:.places$}");
    if places == 0 {
        for position in (1..digits.len()).rev().skip(2).step_by(3) {
            digits.insert(position, ',');
        }
    }
    digits
}

pub fn list(items: &[String], shown_max: usize) -> String {
    let more = (items.len() > shown_max).then(|| format!("and {} more", items.len() - shown_max));
    let shown = items.iter().take(shown_max).chain(&more);
    match shown
        .map(|it| format!("<li>{}</li>", text(it)))
        .collect::<String>()
    {
        none if none.is_empty() => none,
        some => format!("<ul>{some}</ul>"),
    }
}

/// Its cells are HTML. The first `labels` columns say what a row is, and the others are figures.
pub fn table(name: &str, titles: &[&str], labels: usize, rows: &[Vec<String>]) -> String {
    let cell = |tag: &str, column: usize, html: &str| match column < labels {
        true => format!("<{tag}>{html}</{tag}>"),
        false => format!("<{tag} class=\"figure\">{html}</{tag}>"),
    };
    let head: String = (titles.iter().enumerate())
        .map(|(column, it)| cell("th", column, it))
        .collect();
    let row = |row: &Vec<String>| {
        let cells = row
            .iter()
            .enumerate()
            .map(|(column, it)| cell("td", column, it));
        format!("<tr>{}</tr>\n", cells.collect::<String>())
    };
    let body: String = rows.iter().map(row).collect();
    format!(
        "<div class=\"scroll\" tabindex=\"0\" role=\"region\" aria-label=\"{}\">\
         <table><thead><tr>{head}</tr></thead><tbody>\n{body}</tbody></table></div>\n",
        text(name)
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_short_and_grouped() {
        let found = [0.0, 0.0421, 1.234, 12.34, 123.4, 1234.5678, 1e6].map(number);
        assert_eq!(
            found,
            ["0", "0.042", "1.23", "12.3", "123", "1,235", "1,000,000"]
        );
    }
}
