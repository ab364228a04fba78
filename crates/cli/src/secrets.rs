//! Keeps the passwords of URLs on the command line out of errors, which often end up in logs.

use std::ffi::OsString;
use std::sync::{PoisonError, RwLock};

static WORDS: RwLock<Vec<OsString>> = RwLock::new(Vec::new());

/// Notes a command line, whose passwords are concealed from now on.
pub fn note(words: &[OsString]) {
    WORDS.write().unwrap_or_else(PoisonError::into_inner).extend_from_slice(words);
}

/// The text without those passwords. An error may quote any argument, such as a misplaced URL.
pub fn concealed(text: &str) -> String {
    let mut text = text.to_owned();
    for word in WORDS.read().unwrap_or_else(PoisonError::into_inner).iter() {
        let word = word.to_string_lossy();
        let Some((_, rest)) = word.split_once("://") else { continue };
        let login = rest.rsplit_once('@').and_then(|(login, _)| login.split_once(':'));
        if let Some((user, password)) = login {
            text = text.replace(&format!(":{password}@"), ":***@");
            // A reference is quoted only as far as its @.
            text = text.replace(&format!("/{user}:{password}"), &format!("/{user}:***"));
        }
        for parameter in rest.split(['?', '&']).filter(|part| part.starts_with("password=")) {
            text = text.replace(parameter, "password=***");
        }
    }
    text
}
