//! Where a server is and how to sign in, by the conventions of libpq.
//!
//! No error here quotes the URL, since a slip can put the password anywhere in it.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use geostrata_model::{Error, Result};
use percent_encoding::percent_decode_str;
use tokio_postgres::Config;

/// The parameters that are used here, each with its environment variable.
const OWN: &[(&str, &str)] = &[
    ("host", "PGHOST"),
    ("port", "PGPORT"),
    ("user", "PGUSER"),
    ("dbname", "PGDATABASE"),
    ("password", "PGPASSWORD"),
    ("passfile", "PGPASSFILE"),
    ("connect_timeout", "PGCONNECT_TIMEOUT"),
    ("sslmode", "PGSSLMODE"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("sslcert", "PGSSLCERT"),
    ("sslkey", "PGSSLKEY"),
];

/// The parameters that the driver reads as libpq does.
const PASSED_ON: &[(&str, &str)] = &[
    ("hostaddr", "PGHOSTADDR"),
    ("options", "PGOPTIONS"),
    ("application_name", "PGAPPNAME"),
    ("channel_binding", "PGCHANNELBINDING"),
    ("target_session_attrs", "PGTARGETSESSIONATTRS"),
    ("keepalives", ""),
    ("keepalives_idle", ""),
    ("keepalives_interval", ""),
];

/// How long a server may leave what was sent to it untaken before the connection counts as lost.
const STALL_LIMIT: std::time::Duration = std::time::Duration::from_secs(120);

/// Variables that would change where to connect or whom to trust, and so cannot be ignored.
const UNSUPPORTED: &[&str] = &["PGSERVICE", "PGSSLCRL", "PGSSLCRLDIR"];

const FORM: &str = "write postgresql://USER@HOST:PORT/DATABASE?PARAMETER=VALUE, \
                    with %40 for @, %2F for / and %3F for ? inside a part";

/// A PostgreSQL database. Neither `Display` nor `Debug` shows the password.
#[derive(Clone)]
pub struct Address {
    parameters: BTreeMap<String, String>,
    /// Each host with its port, in the order to try them.
    pub(super) hosts: Vec<(String, u16)>,
    home: Option<PathBuf>,
}

fn malformed(what: &str) -> Error {
    Error::invalid(format!("the PostgreSQL URL {what}")).with_hint(FORM)
}

fn decoded(part: &str) -> Result<String> {
    let text = percent_decode_str(part).decode_utf8().ok().filter(|text| !text.contains('\0'));
    Ok(text.ok_or_else(|| malformed("has a % escape that is not text"))?.into_owned())
}

fn parameters_of(url: &str) -> Result<BTreeMap<String, String>> {
    let rest = ["postgresql://", "postgres://"].iter().find_map(|scheme| url.strip_prefix(scheme));
    let rest = rest.ok_or_else(|| malformed("does not start with postgresql://"))?;
    let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (login, rest) = rest.rsplit_once('@').unwrap_or(("", rest));
    if login.contains('/') {
        return Err(malformed("has a / before an @"));
    }
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    let (hosts, dbname) = rest.split_once('/').unwrap_or((rest, ""));
    let (hosts, ports): (Vec<&str>, Vec<&str>) = hosts
        .split(',')
        .map(|host| match host.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
            Some((host, port)) => (host, port.trim_start_matches(':')),
            None => host.split_once(':').unwrap_or((host, "")),
        })
        .unzip();
    let (host, port) = (hosts.join(","), ports.join(","));
    let mut pairs = vec![("user", user), ("password", password), ("dbname", dbname)];
    pairs.push(("host", &host));
    if ports.iter().any(|port| !port.is_empty()) {
        pairs.push(("port", &port));
    }
    for pair in query.split('&').filter(|pair| !pair.is_empty()) {
        let (key, value) = pair.split_once('=').ok_or_else(|| malformed("has a stray ? or &"))?;
        if !OWN.iter().chain(PASSED_ON).any(|(known, _)| *known == key) {
            let known: Vec<&str> = OWN.iter().chain(PASSED_ON).map(|(key, _)| *key).collect();
            return Err(malformed("has a parameter that is not supported")
                .with_hint(format!("the parameters are {}", known.join(", "))));
        }
        pairs.push((key, value));
    }
    let given = pairs.into_iter().filter(|(_, value)| !value.is_empty());
    given.map(|(key, value)| Ok((key.to_owned(), decoded(value)?))).collect()
}

fn default_host() -> &'static str {
    match cfg!(unix) {
        true if Path::new("/var/run/postgresql").is_dir() => "/var/run/postgresql",
        true => "/tmp",
        false => "localhost",
    }
}

impl Address {
    /// Whether a text is meant to name a PostgreSQL database, rightly or not, and so may hold a
    /// password.
    pub fn is_meant(text: &str) -> bool {
        let scheme = text.split_once(':').map(|(scheme, _)| scheme.to_lowercase());
        scheme.is_some_and(|scheme| scheme.starts_with("postg") || scheme == "pg")
            || text.contains("password=")
    }

    /// Reads a URL. What it leaves out comes from the `PG*` environment variables.
    pub fn parse(url: &str) -> Result<Self> {
        Self::parse_with(url, |name| std::env::var(name).ok(), std::env::home_dir())
    }

    /// Like [`parse`](Self::parse), with the given variables and home folder in place of the
    /// process's own.
    pub fn parse_with(
        url: &str,
        variable: impl Fn(&str) -> Option<String>,
        home: Option<PathBuf>,
    ) -> Result<Self> {
        let variable = |name| variable(name).filter(|value| !value.is_empty());
        if let Some(name) = UNSUPPORTED.iter().find(|name| variable(name).is_some()) {
            return Err(Error::invalid(format!("{name} is not supported")).with_hint("unset it"));
        }
        let mut parameters = parameters_of(url)?;
        for (key, name) in OWN.iter().chain(PASSED_ON).filter(|(_, name)| !name.is_empty()) {
            if let Some(value) = variable(name) {
                parameters.entry((*key).to_owned()).or_insert(value);
            }
        }
        let user = parameters.get("user").cloned().or_else(|| whoami::username().ok());
        let user = user.ok_or_else(|| malformed("names no user"))?;
        parameters.entry("dbname".to_owned()).or_insert_with(|| user.clone());
        parameters.insert("user".to_owned(), user);
        let list = |key| parameters.get(key).map_or("", String::as_str).split(',');
        let port = |port: &str| if port.is_empty() { Some(5432) } else { port.parse().ok() };
        let ports = list("port").map(port).collect::<Option<Vec<u16>>>();
        let ports = ports.ok_or_else(|| malformed("has a port that is not a number"))?;
        let hosts = list(if parameters.contains_key("host") { "host" } else { "hostaddr" });
        let hosts = hosts.map(|host| if host.is_empty() { default_host() } else { host });
        let hosts: Vec<_> = hosts.map(str::to_owned).zip(ports.iter().copied().cycle()).collect();
        if ports.len() != 1 && ports.len() != hosts.len() {
            return Err(malformed("needs one port, or one for each host"));
        }
        Ok(Self { parameters, hosts, home })
    }

    pub(super) fn get(&self, key: &str) -> Option<&str> {
        self.parameters.get(key).map(String::as_str)
    }

    /// The file that a parameter names, or else the usual one under the home folder, if it exists.
    pub(super) fn file(&self, key: &str, usual: &str) -> Option<PathBuf> {
        let usual = || Some(self.home.as_ref()?.join(usual)).filter(|path| path.is_file());
        self.get(key).map(PathBuf::from).or_else(usual)
    }

    /// The driver's settings for one of the hosts.
    pub(super) fn config(&self, host: &str, port: u16) -> Result<Config> {
        let mut text = "application_name=strata keepalives_idle=60".to_owned();
        for (key, _) in PASSED_ON {
            if let Some(value) = self.get(key) {
                text += &format!(" {key}='{}'", value.replace('\\', "\\\\").replace('\'', "\\'"));
            }
        }
        let mut config: Config =
            text.parse().map_err(|cause| malformed("has a wrong value").because(cause))?;
        let [user, dbname] = ["user", "dbname"].map(|key| self.get(key).unwrap_or_default());
        config.host(host).port(port).user(user).dbname(dbname).tcp_user_timeout(STALL_LIMIT);
        let given = self.get("password").map(str::to_owned);
        if let Some(password) = given.or_else(|| self.stored_password(host, port)) {
            config.password(password);
        }
        Ok(config)
    }

    /// The first match in the password file. Like libpq, it ignores a file that others can read.
    fn stored_password(&self, host: &str, port: u16) -> Option<String> {
        let path = self.file("passfile", ".pgpass")?;
        #[cfg(unix)]
        if std::os::unix::fs::MetadataExt::mode(&path.metadata().ok()?) & 0o077 != 0 {
            return None;
        }
        let host = if host == default_host() { "localhost" } else { host };
        let wanted = [host, &port.to_string(), self.get("dbname")?, self.get("user")?];
        let text = std::fs::read_to_string(path).ok()?;
        let mut entries = text.lines().filter(|line| !line.starts_with('#')).map(fields_of);
        let matches = |fields: &Vec<String>| {
            fields.len() > 4
                && wanted.iter().zip(fields).all(|(it, field)| field == "*" || field == it)
        };
        entries.find(matches).map(|mut fields| fields.swap_remove(4))
    }
}

/// Splits a line of a password file at the colons that no backslash escapes.
fn fields_of(line: &str) -> Vec<String> {
    let (mut fields, mut field, mut chars) = (Vec::new(), String::new(), line.chars());
    while let Some(next) = chars.next() {
        match next {
            ':' => fields.push(std::mem::take(&mut field)),
            '\\' => field.push(chars.next().unwrap_or('\\')),
            _ => field.push(next),
        }
    }
    fields.push(field);
    fields
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let host = |(host, port): &(String, u16)| match host.contains(':') {
            true => format!("[{host}]:{port}"),
            false => format!("{}:{port}", host.replace('/', "%2F")),
        };
        let hosts: Vec<String> = self.hosts.iter().map(host).collect();
        write!(f, "postgresql://{}/{}", hosts.join(","), self.get("dbname").unwrap_or_default())
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Address({self})")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(url: &str, variables: &[(&str, &str)]) -> Result<Address> {
        let variable = |name: &str| Some(variables.iter().find(|it| it.0 == name)?.1.to_owned());
        Address::parse_with(url, variable, None)
    }

    #[test]
    fn a_busy_server_has_minutes_to_take_what_is_sent() {
        let config = parse("postgresql://ann@a/gis", &[]).unwrap().config("a", 5432).unwrap();
        assert!(config.get_tcp_user_timeout().is_some_and(|limit| limit.as_secs() >= 60));
    }

    #[test]
    fn the_url_comes_before_the_environment() {
        let variables = [("PGHOST", "b"), ("PGPORT", "7"), ("PGUSER", "ann"), ("PGDATABASE", "x")];
        let shown = |url| parse(url, &variables).unwrap().to_string();
        assert_eq!(shown("postgresql://"), "postgresql://b:7/x");
        assert_eq!(shown("postgres://a/gis"), "postgresql://a:7/gis");
        assert_eq!(shown("postgresql://[::1]:1,c/g%20s"), "postgresql://[::1]:1,c:5432/g s");
        assert_eq!(shown("postgresql://a:1/gis?host=/run&port=2"), "postgresql://%2Frun:2/gis");
        assert_eq!(parse("postgresql://bob@a", &[]).unwrap().get("dbname"), Some("bob"));
    }

    #[test]
    fn no_slip_shows_the_password() {
        for url in [
            "postgresql://u:secret@h/db",
            "postgresql://u:sec@secret@h/db",
            "postgresql://u:1/secret@h/db",
            "postgresql://u:1?secret@h/db",
            "postgresql://u:1?secret=@h/db",
            "postgresql://u:secret/db",
            "postgresql://u:secret%ff@h/db",
            "postgresql://h/db?password=a&secret",
            "postgis://u:secret@h/db",
            "PG:host=h password=secret",
        ] {
            assert!(Address::is_meant(url));
            assert!(!format!("{:?}", parse(url, &[])).contains("secret"), "{url}");
        }
    }

    #[test]
    fn the_password_file_gives_its_first_match() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "#h:*:*:*:no\nh:1:*:bob:no\nh:*:db:ann:a\\:b\\\\\n*:*:*:*:last")
            .unwrap();
        let variables = [("PGPASSFILE", file.path().to_str().unwrap())];
        let stored = |url| parse(url, &variables).unwrap().stored_password("h", 1).unwrap();
        assert_eq!(stored("postgresql://ann@h/db"), "a:b\\");
        assert_eq!(stored("postgresql://ann@h/other"), "last");
    }
}
