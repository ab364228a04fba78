//! `strata login` and `strata logout`

use std::io::IsTerminal;

use console::Term;
use geostrata_load::Silent;
use geostrata_model::{Error, ErrorKind, Result, Wording};
use geostrata_ops::Connection;
use geostrata_ops::accounts::WhoAmI;
use geostrata_ops::remote::{Credentials, Logins, Server};
use serde_json::json;

use crate::report::Report;

/// Store an account's key and secret for a server, to use it with --db URL
#[derive(clap::Args, Debug)]
#[command(
    after_help = "It takes $STRATA_KEY and $STRATA_SECRET, or else asks for them, or reads two lines of standard input."
)]
pub struct Login {
    /// The server's address
    url: String,
}

/// Forget the key and secret that are stored for a server
#[derive(clap::Args, Debug)]
pub struct Logout {
    /// The server's address
    url: String,
}

fn asked() -> std::io::Result<Credentials> {
    if !std::io::stdin().is_terminal() {
        let line = || std::io::stdin().lines().next().transpose().map(Option::unwrap_or_default);
        return Ok(Credentials { key: line()?, secret: line()? });
    }
    let terminal = Term::stderr();
    let key = terminal.write_str("Key: ").and_then(|()| terminal.read_line())?;
    let secret = terminal.write_str("Secret: ").and_then(|()| terminal.read_secure_line())?;
    Ok(Credentials { key, secret })
}

pub fn login(Login { url }: Login) -> Result<Report> {
    let server = Server::new(&url)?;
    let address = server.address().to_owned();
    let unread =
        |cause| Error::new(ErrorKind::Io, "cannot read the key and the secret").because(cause);
    let credentials =
        Credentials::from_environment()?.map_or_else(|| asked().map_err(unread), Ok)?;
    let connection =
        Connection::remote(server.as_account(Some(credentials.clone()))?, Wording::CommandLine);
    let account = connection.run(WhoAmI {}, &Silent).map_err(|error| match error.kind() {
        ErrorKind::Forbidden => {
            error.with_hint("an admin gets a new key and secret with `strata user rotate`")
        }
        _ => error,
    })?;
    Logins::load()?.set(&address, Some(credentials))?;
    Ok(Report::of(&account)
        .with(json!({ "url": address }))
        .line(format!("Logged in to {address} as {}", account.name))
        .hint("name it with --db or $STRATA_DB"))
}

pub fn logout(Logout { url }: Logout) -> Result<Report> {
    let address = Server::new(&url)?.address().to_owned();
    let was_stored = Logins::load()?.set(&address, None)?;
    let said = if was_stored { "Logged out of" } else { "There was no login for" };
    Ok(Report::new(json!({ "url": address, "logged_out": was_stored }))
        .line(format!("{said} {address}")))
}
