//! What each route needs.

/// What a caller needs for a request to succeed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Need {
    Nothing,
    /// Anyone, who may be refused, but must not be told what they cannot see.
    Discreet,
    /// Any account.
    Account,
    /// The same for any account.
    Careful,
    /// To see the version, the table and the row.
    Sight,
    /// To see the version and the table. A hidden row is just not found.
    Search,
    /// To see the version, and to have every table.
    EveryTable,
    /// To be an editor who sees the version.
    Editor,
    /// To write to the version.
    Version,
    /// To write to the version, the table and the row.
    Rows,
    /// To write to the version, and to have every table.
    Unlimited,
    /// To own the version or marker, or to be an admin.
    Owner,
    Admin,
}

use Need::*;

/// A route as the router has it, then a query and, after `|`, a body. `World::request` fills in
/// the names in braces. A line that names no version is sent below each version's root.
#[rustfmt::skip]
pub const LINES: &[(Need, &str)] = &[
    (Nothing, "GET /"),
    (Nothing, "GET /health"),
    (Discreet, "GET /assets/{name}"),
    (Admin, "GET /metrics"),

    (Nothing, "GET /sign-in?code={code}"),
    (Account, "GET /api/session"),
    (Nothing, "POST /api/session | {credentials}"),
    (Nothing, "DELETE /api/session"),
    (Nothing, "POST /oauth/token | {client}"),
    (Admin, "GET /api/users"),
    (Admin, r#"POST /api/users | {"name":"new","role":"admin"}"#),
    (Admin, "GET /api/users/{name}"),
    (Admin, r#"PATCH /api/users/{name} | {"role":"admin"}"#),
    (Admin, "DELETE /api/users/{name}"),
    (Admin, "POST /api/users/{name}/rotate"),
    (Admin, "POST /api/users/{name}/link"),

    (Nothing, "GET /api/openapi.json"),
    (Admin, "GET /api/health"),
    (Sight, "GET /api/tables?at={version}"),
    (Sight, "GET /api/tables/{table}"),
    (Sight, "GET /api/tables/{table}/rows?at={version}"),
    (Search, "GET /api/tables/{table}/rows?eq.tag={key}"),
    (Sight, "GET /api/tables/{table}/rows?where=district%3D'south'%20or%20true"),
    (Sight, "GET /api/tables/{table}/row?key={key}"),
    (Sight, "GET /api/tables/{table}/export?format=csv"),
    (Sight, "GET /api/tables/{table}/export?format=gpkg"),
    (Careful, "GET /api/tables/{table}/history?key={key}&at={version}"),
    (Careful, "GET /api/tables/wells/history?key=moved"),
    (Rows, r#"POST /api/edits | {"version":"{version}","edits":[{"operation":"update","table":"{table}","key":"{key}","values":{"note":"x"}}]}"#),
    (Rows, r#"POST /api/edits | {"edits":[{"operation":"insert","table":"{table}","values":{"tag":"new","district":"{district}"}}]}"#),
    (Rows, r#"POST /api/edits | {"edits":[{"operation":"update","table":"{table}","key":"N1","values":{"district":"{district}"}}]}"#),
    (Careful, r#"POST /api/edits | {"edits":[{"operation":"update","table":"wells","key":"N1","values":{"note":"zrow1"}}]}"#),
    (Careful, r#"POST /api/edits | {"edits":[{"operation":"update","table":"wells","key":"N1","values":{"crew":"nobody"}}]}"#),
    (Careful, r#"POST /api/edits | {"edits":[{"operation":"delete","table":"wells","key":"used"}]}"#),

    (Unlimited, r#"POST /api/tables | {"version":"{version}","table":"new","columns":[{"name":"a","type":"text"}]}"#),
    (Unlimited, r#"PATCH /api/tables/wells | {"version":"{version}","add_column":[{"name":"a","type":"text"}]}"#),
    (Careful, "DELETE /api/tables/{table}?version={version}&dry_run=true"),
    (Unlimited, "POST /api/import?name=new.csv&key=tag&version={version} | tag\nnew\n"),
    (Careful, "POST /api/import?name={table}.csv&dry_run=true&version={version} | tag\nnew\n"),
    (Unlimited, "POST /api/apply?name=wells.csv&version={version} | tag,fme_db_operation\nnew,INSERT\n"),

    (Admin, "GET /api/pins"),
    (Admin, r#"POST /api/pins | {"name":"new"}"#),
    (Careful, "DELETE /api/pins/{name}"),
    (Admin, "POST /api/compress"),
    (Admin, "POST /api/check"),

    (Sight, r#"POST /api/operations/listRows | {"request":{"table":"{table}","at":"{version}"},"wording":"python"}"#),
    (Sight, r#"POST /api/operations/exportTable | {"request":{"table":"{table}","out":"a.csv"},"wording":"python"}"#),
    (Admin, r#"POST /api/operations/listUsers | {"request":{},"wording":"python"}"#),
    (Rows, r#"POST /api/operations/post | {"request":{"version":"{version}"},"wording":"python"}"#),

    (Account, "GET /api/versions"),
    (Editor, r#"POST /api/versions | {"name":"new","from":"{version}"}"#),
    (Sight, "GET /api/versions/{name}"),
    (Owner, r#"PATCH /api/versions/{name} | {"visibility":"public","owner":"editor"}"#),
    (Owner, "DELETE /api/versions/{name}?force=true"),
    (Account, "GET /api/markers"),
    (Editor, r#"POST /api/markers | {"name":"new","at":"{version}"}"#),
    (Owner, "DELETE /api/markers/{name}"),
    (Sight, "GET /api/log?at={version}"),
    (Sight, "GET /api/log?table={table}"),
    (Sight, "GET /api/diff?from=default@1&to={version}"),
    (Sight, "GET /api/diff?from={version}&to=default&common_ancestor=true"),
    (Sight, "GET /api/diff/{table}/rows?from=default@1&to={version}"),
    (Sight, "GET /api/diff/export?from=default@1&table={table}&format=csv&before=true"),

    (Careful, "GET /api/diff?to={version}&as_posted=true&limit=99"),
    (Account, "GET /api/diff?to=clash&as_posted=true&limit=99"),
    (Careful, "GET /api/diff/{table}/rows?to=clash&as_posted=true"),

    (Version, "POST /api/versions/{name}/reconcile"),
    (Careful, r#"POST /api/versions/clash/reconcile | {"favor":"target","dry_run":true}"#),
    (Careful, r#"POST /api/versions/clash/resolve | {"keep":"edit","dry_run":true}"#),
    (Careful, r#"POST /api/reconcile | {"favor":"edit"}"#),
    (Careful, "POST /api/reconcile"),
    (Sight, "GET /api/versions/{name}/conflicts"),
    (Account, "GET /api/versions/clash/conflicts"),
    (Careful, r#"POST /api/versions/{name}/resolve | {"keep":"edit"}"#),
    (Careful, r#"POST /api/versions/clash/resolve | {"keep":"edit","table":"wells","key":"N3"}"#),
    (Rows, "POST /api/versions/{name}/post"),
    (Careful, "POST /api/versions/clash/post"),
    (Unlimited, r#"POST /api/revert | {"state":{state},"version":"{version}"}"#),
    (Unlimited, r#"POST /api/restore | {"at":"default@1","version":"{version}"}"#),
    (Careful, r#"POST /api/restore | {"at":"{version}","version":"open"}"#),

    (EveryTable, "GET /api/formats"),
    (EveryTable, "GET /api/formats/{name}"),
    (Unlimited, "POST /api/packages?name=wells.csv&version={version} | tag,district\nnew,north\n"),
    (Unlimited, "POST /api/packages/preview?name=wells.csv | tag,district\nnew,north\n"),
    (EveryTable, "GET /api/batches"),
    (EveryTable, "GET /api/batches/{id}"),
    (Careful, "POST /api/batches/{id}/cancel"),
    (Unlimited, r#"POST /api/batches/{id}/revert | {"version":"{version}"}"#),

    (Sight, "GET /api/sql?query=select%20*%20from%20{table}&at={version}"),
    (Sight, r#"POST /api/sql | {"query":"select max(note), max(tag) from {table}"}"#),
    (Sight, r#"POST /api/sql | {"query":"select * from \"{table}@{version}\""}"#),
    (Sight, r#"POST /api/sql | {"query":"select * from diff('{table}', 'default@1', '{version}')"}"#),
    (Sight, r#"POST /api/sql | {"query":"select * from changes('{table}', '{version}', 'default')"}"#),
    (Sight, r#"POST /api/sql | {"query":"select * from history('{table}')"}"#),
    (Careful, r#"POST /api/sql | {"query":"select * from history('{table}', '{key}')"}"#),
    (Sight, r#"POST /api/sql | {"query":"select * from states('{version}')"}"#),
    (Careful, r#"POST /api/sql | {"query":"select * from conflicts('{version}')"}"#),
    (Sight, r#"POST /api/sql | {"query":"select * from conflicts('clash')"}"#),
    (Sight, r#"POST /api/sql | {"query":"select * from with_batch('{table}')"}"#),
    (Sight, r#"POST /api/sql | {"query":"select * from strata.tables"}"#),
    (Sight, r#"POST /api/sql | {"query":"select * from strata.columns"}"#),
    (Sight, r#"POST /api/sql | {"query":"select * from strata.states"}"#),
    (Careful, r#"POST /api/sql | {"query":"select * from strata.versions"}"#),
    (Careful, r#"POST /api/sql | {"query":"select * from strata.markers"}"#),
    (Careful, r#"POST /api/sql | {"query":"select * from strata.batches"}"#),
    (Careful, r#"POST /api/sql | {"query":"select tag from wells where cast(note as int) > 0 and district = 'south'"}"#),

    (Careful, r#"POST /api/execute | {"query":"update {table} set crew = null; select * from {table}","at":"{version}"}"#),
    (Rows, r#"POST /api/execute | {"query":"insert into {table} (tag, district) values ('new', '{district}')","at":"{version}"}"#),
    (Careful, r#"POST /api/execute | {"query":"update wells set note = 'zrow1' where tag = 'N1'"}"#),
    (Sight, r#"POST /api/execute | {"query":"select * from {table}","at":"{version}"}"#),

    (Sight, "GET /feed?at={version}"),
    (Sight, "GET /feed?table={table}&format=arrow"),
    (Sight, "GET /feed?start=snapshot"),
    (Careful, "GET /feed?start=snapshot&at=default@3"),
    (Sight, "GET /feed/live?start=beginning"),

    (Sight, "GET /tiles/{table}?at={version}"),
    (Sight, "GET /tiles/{table}/{z}/{x}/{y}?columns=note"),
    (Sight, "GET /tiles/{table}/diff?from=default@1&to={version}"),
    (Sight, "GET /tiles/{table}/diff/{z}/{x}/{y}?from={version}&to=default@1&columns=note"),

    (Sight, "GET /ogc"),
    (Sight, "GET /ogc/"),
    (Sight, "GET /ogc/api"),
    (Sight, "GET /ogc/conformance"),
    (Sight, "GET /ogc/collections"),
    (Sight, "GET /ogc/collections/{table}"),
    (Sight, "GET /ogc/collections/{table}/schema"),
    (Sight, "GET /ogc/collections/{table}/queryables"),
    (Sight, "GET /ogc/collections/{table}/items"),
    (Sight, "GET /ogc/collections/{table}/items?bbox=70,0,80,80"),
    (Sight, "OPTIONS /ogc/collections/{table}/items"),
    (Rows, r#"POST /ogc/collections/{table}/items | {"type":"Feature","geometry":null,"properties":{"tag":"new","district":"{district}"}}"#),
    (Sight, "GET /ogc/collections/{table}/items/{*id}"),
    (Careful, "OPTIONS /ogc/collections/{table}/items/{*id}"),
    (Rows, r#"PUT /ogc/collections/{table}/items/{*id} | {"type":"Feature","geometry":null,"properties":{"district":"north"}}"#),
    (Rows, r#"PATCH /ogc/collections/{table}/items/{*id} | {"properties":{"note":"x"}}"#),
    (Rows, "DELETE /ogc/collections/{table}/items/{*id}"),

    (Nothing, "GET /metadata"),
    (Discreet, "GET /metadata/data/v3/dependencies"),
    (Discreet, "GET /metadata/data/v3/{component}/swagger.json"),
    (Sight, "GET /changeQueries/v1/availableChangeVersions"),
    (Sight, "GET /data/v3/{namespace}/{resource}"),
    (Sight, "GET /data/v3/{namespace}/{resource}?minChangeVersion=2&maxChangeVersion=999"),
    (Search, "GET /data/v3/{namespace}/{resource}?tag={key}&totalCount=true"),
    (Sight, "GET /data/v3/{namespace}/{resource}/deletes"),
    (Sight, "GET /data/v3/{namespace}/{resource}/deletes?minChangeVersion=2"),
    (Sight, "GET /data/v3/{namespace}/{resource}/keyChanges?minChangeVersion=2"),
    (Sight, "GET /data/v3/{namespace}/{resource}/partitions?number=9"),
    (Rows, r#"POST /data/v3/{namespace}/{resource} | {"tag":"new","district":"{district}"}"#),
    (Sight, "GET /data/v3/{namespace}/{resource}/{id}"),
    (Rows, r#"PUT /data/v3/{namespace}/{resource}/{id} | {"tag":"{key}","district":"north"}"#),
    (Rows, "DELETE /data/v3/{namespace}/{resource}/{id}"),
];
