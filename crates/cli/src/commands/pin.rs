//! `strata pin`

use geostrata_core::{Keeps, Pin};
use geostrata_model::Result;
use geostrata_ops::markers::{CreatePin, ListPins, ReleasePin};

use crate::context::Context;
use crate::report::Report;
use crate::text::{age, columns};

/// Keep states from being pruned while something follows them
#[derive(clap::Subcommand, Debug)]
pub enum Args {
    Create(CreatePin),
    List(ListPins),
    Release(ReleasePin),
}

fn kept(pin: &Pin) -> String {
    format!("state {}{}", pin.state, if pin.keeps == Keeps::Onward { " onward" } else { "" })
}

pub fn run(context: &Context, args: Args) -> Result<Report> {
    Ok(match args {
        Args::Create(request) => {
            let done = context.ask(request)?;
            Report::of(&done).line(format!("Pinned {} as {}", kept(&done.pin), done.pin.name))
        }
        Args::List(request) => {
            let done = context.ask(request)?;
            let rows = done.pins.iter().map(|pin| {
                [pin.name.clone(), kept(pin), age(pin.updated, context.now()), pin.holder.clone()]
                    .map(Into::into)
                    .to_vec()
            });
            Report::of(&done).lines(columns(&["PIN", "KEEPS", "AGE", "HOLDER"], rows))
        }
        Args::Release(request) => {
            let done = context.ask(request)?;
            Report::of(&done).line(format!("Released pin {}", done.released))
        }
    })
}
