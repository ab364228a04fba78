//! What surrounds the handlers: connections, guards, limits, logs and metrics.

mod body;
mod connection;
mod frame;
mod logs;
mod monitor;
mod repeats;
mod source;
mod turns;
mod waiting;

pub(crate) use self::body::limit_body;
pub(crate) use self::connection::{Door, Peer};
pub(crate) use self::frame::{Trace, frame, gzip, note_route};
pub use self::logs::{Log, LogFormat, LogLevel, Logging};
pub(crate) use self::monitor::{Monitor, routes};
pub(crate) use self::repeats::answer_once;
pub(crate) use self::source::{check_source, cors, share};
pub(crate) use self::turns::Turns;
