//! Markers, which name states, and pins, which keep them for followers.

use geostrata_core::{Keeps, Marker, Pin};
use geostrata_model::{Moment, Result};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::options::At;
use crate::{Caller, Operation};

/// One marker.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct OneMarker {
    /// The marker.
    pub marker: Marker,
}

/// List the markers, oldest state first
#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct ListMarkers {}

/// The markers.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Markers {
    /// Oldest state first.
    pub markers: Vec<ListedMarker>,
}

/// A marker, and where its state was made.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ListedMarker {
    /// The marker.
    #[serde(flatten)]
    pub marker: Marker,
    /// The version that made its state.
    pub version: String,
    /// When that was.
    #[schemars(with = "Moment")]
    pub moment: Timestamp,
}

impl Operation for ListMarkers {
    type Report = Markers;
    const NAME: &str = "listMarkers";
    const READS_ONLY: bool = true;

    fn run(self, caller: &Caller<'_>) -> Result<Self::Report> {
        let placed = caller.session.placed_markers()?.into_iter();
        let listed = placed.map(|(marker, state)| {
            let version = caller.session.version_by_id(state.version)?.map(|it| it.name);
            Ok(ListedMarker { marker, version: version.unwrap_or_default(), moment: state.moment })
        });
        Ok(Markers { markers: listed.collect::<Result<_>>()? })
    }
}

/// Name a state, to be used as VERSION@NAME
#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct CreateMarker {
    /// The marker's name
    pub name: String,
    /// The state.
    #[command(flatten)]
    #[serde(flatten)]
    pub at: At,
}

impl Operation for CreateMarker {
    type Report = OneMarker;
    const NAME: &str = "createMarker";

    fn run(self, caller: &Caller<'_>) -> Result<Self::Report> {
        let at = caller.or_usual(self.at.named());
        Ok(OneMarker { marker: caller.session.create_marker(&self.name, at)? })
    }
}

/// Delete a marker; its state stays until it is pruned
#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct DeleteMarker {
    /// The marker's name
    pub name: String,
}

impl Operation for DeleteMarker {
    type Report = OneMarker;
    const NAME: &str = "deleteMarker";

    fn run(self, caller: &Caller<'_>) -> Result<Self::Report> {
        Ok(OneMarker { marker: caller.session.delete_marker(&self.name)? })
    }
}

/// List the pins
#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct ListPins {}

/// The pins.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Pins {
    /// By name.
    pub pins: Vec<Pin>,
}

impl Operation for ListPins {
    type Report = Pins;
    const NAME: &str = "listPins";
    const READS_ONLY: bool = true;

    fn run(self, caller: &Caller<'_>) -> Result<Self::Report> {
        Ok(Pins { pins: caller.session.admin()?.pins()? })
    }
}

/// Pin a state; a pin with the same name moves there
#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct CreatePin {
    /// The pin's name
    pub name: String,
    /// The state.
    #[command(flatten)]
    #[serde(flatten)]
    pub at: At,
    /// Keep every later state too
    #[arg(long)]
    #[serde(default)]
    pub onward: bool,
    /// What needs the state [default: user]
    #[arg(long, value_name = "TEXT")]
    pub holder: Option<String>,
}

/// One pin.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct OnePin {
    /// The pin.
    pub pin: Pin,
}

impl Operation for CreatePin {
    type Report = OnePin;
    const NAME: &str = "createPin";

    fn run(self, caller: &Caller<'_>) -> Result<Self::Report> {
        let db = caller.session.admin()?;
        let state = caller.find(self.at.named())?.snapshot.id();
        let keeps = if self.onward { Keeps::Onward } else { Keeps::State };
        Ok(OnePin {
            pin: db.pin(&self.name, self.holder.as_deref().unwrap_or("user"), state, keeps)?,
        })
    }
}

/// Let go of a pin
#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct ReleasePin {
    /// The pin's name
    pub name: String,
}

/// A pin that is gone.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ReleasedPin {
    /// Its name.
    pub released: String,
}

impl Operation for ReleasePin {
    type Report = ReleasedPin;
    const NAME: &str = "releasePin";

    fn run(self, caller: &Caller<'_>) -> Result<Self::Report> {
        caller.session.admin()?.release_pin(&self.name)?;
        Ok(ReleasedPin { released: self.name })
    }
}
