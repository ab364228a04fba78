//! `strata pin`

use geostrata_core::{Keeps, Pin};
use geostrata_model::Result;
use serde_json::json;

use crate::args::At;
use crate::context::Context;
use crate::report::Report;
use crate::text::{age, columns};

/// Keep states from being pruned while something follows them
#[derive(clap::Subcommand, Debug)]
pub enum Args {
    /// Pin a state; a pin with the same name moves there
    Create {
        /// The pin's name
        name: String,
        #[command(flatten)]
        at: At,
        /// Keep every later state too
        #[arg(long)]
        onward: bool,
        /// What needs the state
        #[arg(long, value_name = "TEXT", default_value = "user")]
        holder: String,
    },
    /// List the pins
    List,
    /// Let go of a pin
    Release {
        /// The pin's name
        name: String,
    },
}

fn kept(pin: &Pin) -> String {
    format!("state {}{}", pin.state, if pin.keeps == Keeps::Onward { " onward" } else { "" })
}

pub fn run(context: &Context, args: Args) -> Result<Report> {
    let db = context.open()?;
    match args {
        Args::Create { name, at, onward, holder } => {
            let keeps = if onward { Keeps::Onward } else { Keeps::State };
            let pin = db.pin(&name, &holder, db.snapshot(at.reference())?.id(), keeps)?;
            Ok(Report::new(json!({ "pin": pin })).line(format!("Pinned {} as {name}", kept(&pin))))
        }
        Args::List => {
            let pins = db.pins()?;
            let rows = pins.iter().map(|pin| {
                [pin.name.clone(), kept(pin), age(pin.updated, db.now()), pin.holder.clone()]
                    .map(Into::into)
                    .to_vec()
            });
            Ok(Report::new(json!({ "pins": pins }))
                .lines(columns(&["PIN", "KEEPS", "AGE", "HOLDER"], rows)))
        }
        Args::Release { name } => {
            db.release_pin(&name)?;
            Ok(Report::new(json!({ "released": name })).line(format!("Released pin {name}")))
        }
    }
}
