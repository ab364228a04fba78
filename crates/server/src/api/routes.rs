//! Where each operation is offered.

use geostrata_ops::*;

use super::route::Route;
use crate::Problem;

/// The routes, under the headings that the OpenAPI document gives them.
pub(super) const SECTIONS: &[(&str, &[Route])] = &[
    ("Tables", TABLES),
    ("Model", MODEL),
    ("Edits", &[Route::of::<edits::EditRows>("POST /api/edits").explained(Problem::at_edit)]),
    ("Attachments", ATTACHMENTS),
    ("Versions", VERSIONS),
    ("History", HISTORY),
    ("Differences", DIFFERENCES),
    ("Merging", MERGING),
    ("Packages", PACKAGES),
    ("Sessions", crate::accounts::ROUTES),
    ("Accounts", ACCOUNTS),
    ("SQL", SQL),
    ("Server", SERVER),
    ("Feed", crate::feed::ROUTES),
];

const TABLES: &[Route] = &[
    Route::of::<tables::ListTables>("GET /api/tables"),
    Route::of::<definitions::CreateTable>("POST /api/tables").creates(),
    Route::of::<tables::GetTable>("GET /api/tables/{table}"),
    Route::of::<definitions::AlterTable>("PATCH /api/tables/{table}"),
    Route::of::<definitions::DropTable>("DELETE /api/tables/{table}"),
    Route::of::<rows::ListRows>("GET /api/tables/{table}/rows"),
    Route::of::<rows::GetRow>("GET /api/tables/{table}/row"),
    Route::download::<export::ExportTable>("GET /api/tables/{table}/export", "exportTable"),
    Route::download::<export::ExportAll>("GET /api/export", "exportAll"),
    Route::upload::<import::Import>("POST /api/import", "file"),
    Route::upload::<import::Apply>("POST /api/apply", "file"),
];

const MODEL: &[Route] = &[
    Route::of::<schema::GetSchema>("GET /api/schema"),
    Route::upload::<schema::ApplySchema>("POST /api/schema", "file"),
    Route::of::<domains::ListDomains>("GET /api/domains"),
    Route::of::<domains::CreateDomain>("POST /api/domains").creates(),
    Route::of::<domains::AlterDomain>("PATCH /api/domains/{name}"),
    Route::of::<domains::DropDomain>("DELETE /api/domains/{name}"),
    Route::of::<rules::ListRules>("GET /api/rules"),
    Route::of::<rules::AddRule>("POST /api/rules").creates(),
    Route::of::<rules::DropRule>("DELETE /api/rules/{name}"),
    Route::of::<rules::AcceptViolations>("POST /api/rules/{name}/accept"),
    Route::of::<rules::WithdrawExceptions>("POST /api/rules/{name}/withdraw"),
    Route::of::<rules::Validate>("GET /api/violations"),
    Route::download::<rules::Validate>("GET /api/violations/export", "exportViolations"),
];

const ATTACHMENTS: &[Route] = &[
    Route::of::<attachments::ListAttachments>("GET /api/attachments"),
    Route::upload::<attachments::AddAttachment>("POST /api/attachments", "file").creates(),
    Route::of::<attachments::DeleteAttachment>("DELETE /api/attachments"),
    Route::described::<attachments::GetAttachment>(
        "GET /api/attachments/content",
        attachments::GetAttachment::NAME,
    )
    .sends(&[super::route::OCTETS])
    .served_by(super::files::attachment),
];

const VERSIONS: &[Route] = &[
    Route::of::<versions::ListVersions>("GET /api/versions"),
    Route::of::<versions::CreateVersion>("POST /api/versions").creates(),
    Route::of::<versions::GetVersion>("GET /api/versions/{name}"),
    Route::of::<versions::AlterVersion>("PATCH /api/versions/{name}").path_gives("version"),
    Route::of::<versions::DeleteVersion>("DELETE /api/versions/{name}"),
    Route::of::<markers::ListMarkers>("GET /api/markers"),
    Route::of::<markers::CreateMarker>("POST /api/markers").creates(),
    Route::of::<markers::DeleteMarker>("DELETE /api/markers/{name}"),
    Route::of::<markers::ListPins>("GET /api/pins"),
    Route::of::<markers::CreatePin>("POST /api/pins").creates(),
    Route::of::<markers::ReleasePin>("DELETE /api/pins/{name}"),
];

const HISTORY: &[Route] = &[
    Route::of::<history::ListStates>("GET /api/log"),
    Route::of::<history::ListRowChanges>("GET /api/tables/{table}/history"),
];

const DIFFERENCES: &[Route] = &[
    Route::of::<differences::GetDifferences>("GET /api/diff"),
    Route::of::<differences::ListDifferences>("GET /api/diff/{table}/rows"),
    Route::download::<differences::GetDifferences>("GET /api/diff/export", "exportDifferences"),
];

const MERGING: &[Route] = &[
    Route::of::<merging::Reconcile>("POST /api/versions/{name}/reconcile").path_gives("version"),
    Route::of::<merging::ReconcileAll>("POST /api/reconcile"),
    Route::of::<conflicts::ListConflicts>("GET /api/versions/{name}/conflicts")
        .path_gives("version"),
    Route::of::<conflicts::Resolve>("POST /api/versions/{name}/resolve").path_gives("version"),
    Route::of::<merging::Post>("POST /api/versions/{name}/post").path_gives("version"),
    Route::of::<undoing::Revert>("POST /api/revert"),
    Route::of::<undoing::Restore>("POST /api/restore"),
];

const PACKAGES: &[Route] = &[
    Route::of::<formats::ListFormats>("GET /api/formats"),
    Route::of::<formats::GetFormat>("GET /api/formats/{name}"),
    Route::upload::<deliveries::PreviewPackage>("POST /api/packages/preview", "files"),
    Route::upload::<deliveries::LoadPackage>("POST /api/packages", "files"),
    Route::of::<batches::ListBatches>("GET /api/batches"),
    Route::of::<batches::GetBatch>("GET /api/batches/{id}").path_gives("batch"),
    Route::of::<batches::CancelBatch>("POST /api/batches/{id}/cancel").path_gives("batch"),
    Route::of::<batches::RevertBatch>("POST /api/batches/{id}/revert").path_gives("batch"),
];

const ACCOUNTS: &[Route] = &[
    Route::of::<accounts::ListUsers>("GET /api/users").for_admins(),
    Route::of::<accounts::AddUser>("POST /api/users").for_admins().creates(),
    Route::of::<accounts::GetUser>("GET /api/users/{name}").for_admins(),
    Route::of::<accounts::AlterUser>("PATCH /api/users/{name}").for_admins(),
    Route::of::<accounts::RevokeUser>("DELETE /api/users/{name}").for_admins(),
    Route::of::<accounts::RotateUser>("POST /api/users/{name}/rotate").for_admins(),
    Route::of::<accounts::LinkUser>("POST /api/users/{name}/link").for_admins(),
];

const SQL: &[Route] = &[
    Route::of::<queries::Query>("GET /api/sql"),
    Route::of::<queries::Query>("POST /api/sql").named("queryWithParameters"),
    Route::of::<queries::Execute>("POST /api/execute"),
];

const SERVER: &[Route] = &[
    Route::of::<upkeep::GetHealth>("GET /api/health"),
    Route::of::<upkeep::Compress>("POST /api/compress"),
    Route::of::<upkeep::Check>("POST /api/check"),
    super::openapi::ROUTE,
];
