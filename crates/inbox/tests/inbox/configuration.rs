//! Settings that are refused before any package is touched.

use std::fs;

use geostrata_inbox::{Config, Inbox};

use crate::support::Site;

#[test]
fn mistakes_are_named_and_secrets_are_not() {
    let site = Site::new();
    let path = site.root.path().join("other.toml");
    let smtp = "[smtp]\nhost = '127.0.0.1'\nfrom = 'a@example.org'\nusername = 'u'";
    for (settings, expected) in [
        ("setle = '1s'", "line 2: unknown field `setle`"),
        ("settle = 'soon'", "\"soon\" is not a time"),
        ("settle = '-1s'", "\"-1s\" is not a time"),
        ("attempts = 0", "more than zero"),
        ("version = 'nowhere'", "nowhere"),
        ("format = 'nothing'", "nothing"),
        ("administrator = ['a@example.org']", "no mail server"),
        ("administrator = ['webhook:x']", "no webhook named \"x\""),
        ("administrator = ['http://127.0.0.1/sesame']", "a URL is not a recipient"),
        ("administrator = [\"a@example.org\\nBcc: b@example.org\"]", "neither a mail address"),
        ("[[subscribers]]\nnotify = ['a@example.org']", "no administrator"),
        ("[submitters.'../up']", "cannot name a submitter's folder"),
        ("[webhooks.x]\nurl = 'http://example.invalid/sesame'", "would not be encrypted"),
        ("[webhooks.x]\nurl = 'sesame'", "no http or https URL"),
        (smtp, "both a username and a password"),
        (&format!("{smtp}\npassword = 'sesame'"), "unknown field `password`"),
        (&format!("{smtp}\npassword_env = 'sesame'"), "is not set"),
    ] {
        fs::write(&path, format!("folder = 'in'\n{settings}")).unwrap();
        let opened = Config::read(&path).and_then(|c| Inbox::open(&site.db, c, site.stop.clone()));
        let error = opened.err().unwrap();
        assert!(error.to_string().contains(expected), "{error}");
        assert!(!format!("{error:?}").contains("sesame"), "{error:?}");
    }
    assert!(!format!("{:?}", site.config).contains("127.0.0.1"));
}

#[test]
fn the_database_and_the_configuration_are_never_taken_for_packages() {
    let site = Site::new();
    site.put("inbox.toml", "folder = '.'");
    let beside = Config::read(&site.path("inbox.toml")).unwrap();
    for config in [beside, Config::new(site.root.path()), Config::new(site.db.path())] {
        let error = Inbox::open(&site.db, config, site.stop.clone()).err().unwrap();
        assert_eq!(error.message(), "the inbox would take it for a package");
    }
}
