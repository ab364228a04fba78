//! Vector tiles.

use std::sync::Arc;

use axum::extract::Path;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::get;
use axum::{Json, Router};
use geostrata_features::tiles::{MAX_ZOOM, TileId, Tiles};
use geostrata_model::Type;
use geostrata_ops::differences::Compared;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::de::DeserializeOwned;
use serde_json::{Map, json};

use crate::{App, Call, Problem, Reply};

#[derive(Clone, Copy, PartialEq)]
enum Of {
    Table,
    Difference,
}

type Address = Path<(String, u8, u32, String)>;

pub(crate) fn routes() -> Router<App> {
    Router::new()
        .route("/tiles/{table}", get(|call, table| describe(call, Of::Table, table)))
        .route("/tiles/{table}/{z}/{x}/{y}", get(|call, address| tile(call, Of::Table, address)))
        .route("/tiles/{table}/diff", get(|call, table| describe(call, Of::Difference, table)))
        .route(
            "/tiles/{table}/diff/{z}/{x}/{y}",
            get(|call, address| tile(call, Of::Difference, address)),
        )
}

/// A parameter that is `true`, `false` or a word.
fn choice<T: DeserializeOwned>(call: &Call, name: &str) -> Result<Option<T>, Problem> {
    let read = |text: &str| {
        let value = text.parse::<bool>().map_or_else(|_| json!(text), |flag| json!(flag));
        serde_json::from_value(value)
            .map_err(|_| Problem::bad(format!("{text:?} is not a valid value for {name}")))
    };
    call.text(name).map(read).transpose()
}

/// The tiles that a request means, and a token of the states that they show.
fn tiles(call: &Call, of: Of, table: &str) -> Result<(Arc<Tiles>, String), Problem> {
    let session = &call.session;
    if of == Of::Table {
        let at = session.snapshot(call.text("at").unwrap_or(&call.reference))?;
        return Ok((Tiles::of_table(session, &at, table)?, format!("{:x}", at.token().0)));
    }
    let compared = Compared {
        from: call.text("from").map(str::to_owned),
        to: call.text("to").map(str::to_owned),
        common_ancestor: choice(call, "common_ancestor")?.unwrap_or_default(),
        as_posted: choice(call, "as_posted")?.unwrap_or_default(),
        by: choice(call, "by")?,
        // A map decides nothing, so it may follow a review that has changed.
        expect: None,
    };
    let sides = compared.sides(session, &call.reference)?;
    let token = sides.token();
    Ok((Tiles::of_difference(session, [&sides.from, &sides.to], &token, table)?, token))
}

fn columns(call: &Call) -> Vec<String> {
    call.text("columns").into_iter().flat_map(|names| names.split(',')).map(str::to_owned).collect()
}

/// TileJSON.
async fn describe(call: Call, of: Of, Path(table): Path<String>) -> Reply {
    call.run(move |call| {
        let (tiles, _) = tiles(call, of, &table)?;
        let kind = |ty| match ty {
            Type::Boolean => "Boolean",
            Type::Int16 | Type::Int32 | Type::Int64 | Type::Float32 | Type::Float64 => "Number",
            _ => "String",
        };
        let properties = tiles.properties(&columns(call))?.into_iter();
        let fields: Map<_, _> = properties.map(|(name, ty)| (name, kind(ty).into())).collect();
        let query = form_urlencoded::Serializer::for_suffix("?".to_owned(), 1).extend_pairs(&call.query).finish();
        let address = format!(
            "{}/tiles/{}{}/{{z}}/{{x}}/{{y}}.mvt{}",
            call.base,
            utf8_percent_encode(&table, NON_ALPHANUMERIC),
            if of == Of::Difference { "/diff" } else { "" },
            if call.query.is_empty() { "" } else { &query },
        );
        let mut document = json!({
            "tilejson": "3.0.0",
            "name": table,
            "tiles": [address],
            "minzoom": 0,
            "maxzoom": MAX_ZOOM,
            "located": tiles.is_located(),
            "vector_layers": [{ "id": "rows", "fields": fields }, { "id": "density", "fields": { "rows": "Number" } }],
        });
        if let Some(bounds) = tiles.bounds()? {
            document["bounds"] = json!([bounds.x0, bounds.y0, bounds.x1, bounds.y1]);
        }
        Ok(Json(document).into_response())
    })
    .await
}

async fn tile(call: Call, of: Of, Path((table, z, x, y)): Address) -> Reply {
    let row = y.strip_suffix(".mvt").or(y.strip_suffix(".pbf")).unwrap_or(&y).parse();
    let id = TileId::new(z, x, row.map_err(|_| Problem::bad("a tile is at {z}/{x}/{y}.mvt"))?)?;
    call.run(move |call| {
        let (tiles, token) = tiles(call, of, &table)?;
        // What a state shows never changes, but what an account sees of it may.
        let tag = call.session.grants().is_none().then(|| format!("W/\"{token}\""));
        let known = tag.is_some() && call.header(header::IF_NONE_MATCH) == tag.as_deref();
        let (tag, caching) =
            (tag.map(|tag| [(header::ETAG, tag)]), [(header::CACHE_CONTROL, "private, no-cache")]);
        if known {
            return Ok((StatusCode::NOT_MODIFIED, tag, caching).into_response());
        }
        let kind = [(header::CONTENT_TYPE, "application/vnd.mapbox-vector-tile")];
        Ok((tag, caching, kind, tiles.tile(id, &columns(call))?).into_response())
    })
    .await
}
