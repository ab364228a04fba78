//! Waiting for the network on any thread, even one of another runtime.

use std::sync::LazyLock;

use tokio::runtime::{Builder, Runtime};

/// Drives the sockets and timers.
static NETWORK: LazyLock<Runtime> = LazyLock::new(|| {
    let runtime = Builder::new_multi_thread().thread_name("network").enable_all().build();
    runtime.expect("the system can start threads")
});

pub(crate) fn wait<T>(work: impl Future<Output = T>) -> T {
    let _network = NETWORK.enter();
    // A task's budget would make this wait for a scheduler that it is itself holding up.
    futures_executor::block_on(tokio::task::unconstrained(work))
}
