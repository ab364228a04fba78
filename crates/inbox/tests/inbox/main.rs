//! Tests of the inbox, with a clock that they set and a webhook on loopback.

#![cfg(test)]

mod configuration;
mod exactly_once;
mod notices;
mod settling;
mod support;
