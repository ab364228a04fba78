//! Segments whose checksums are right, and whose contents are not.

use geostrata::{Database, Extent, Filter, Result};

use crate::mutator::Mutator;
use crate::runner::Target;
use crate::site::{Site, first_key};

/// A segment after a change to its body or its footer, and its checksum. The layout is that of
/// `docs/storage-format.md`.
fn mutated(segment: &[u8], mutator: &mut Mutator) -> (Vec<u8>, u32) {
    let (rest, tail) = segment.split_at(segment.len() - 8);
    let length = u32::from_le_bytes(*tail.first_chunk().unwrap()) as usize;
    let mut footer: serde_json::Value =
        serde_json::from_slice(&rest[rest.len() - length..]).unwrap();
    let mut bytes = rest[..footer["body"].as_u64().unwrap() as usize].to_vec();
    let in_body = mutator.below(3) > 0;
    if in_body {
        bytes = mutator.bytes(&[bytes]);
    }
    let pages = bytes.chunks(4096).flat_map(|page| crc32fast::hash(page).to_le_bytes());
    let checksums = Vec::from_iter(pages);
    (footer["body"], footer["content"]) = (bytes.len().into(), crc32fast::hash(&checksums).into());
    let footer = footer.to_string().into_bytes();
    let footer = if in_body { footer } else { mutator.bytes(&[footer]) };
    bytes.extend(
        [&checksums[..], &footer, &(footer.len() as u32).to_le_bytes(), &tail[4..]].concat(),
    );
    (bytes, crc32fast::hash(&footer))
}

/// Reads in every way, also after one way has failed.
fn read(db: &Database) -> Result<()> {
    let (old, new) = (db.snapshot("default@1")?, db.snapshot("default")?);
    let extent = Some(Extent { x0: 0.0, y0: 0.0, x1: 5.0, y1: 5.0 });
    let near = Filter { extent, or_shapeless: true, ..Filter::default() };
    let outcomes = [
        db.check().map(drop),
        old.diff(&new).map(drop),
        new.row_history("things", &first_key()).map(drop),
        new.table("things")?.get(&first_key()).map(drop),
        old.table("things")?.scan(&Filter::default()).and_then(|scan| scan.values()).map(drop),
        new.table("things")?.scan(&near).and_then(|scan| scan.values()).map(drop),
    ];
    outcomes.into_iter().collect()
}

fn fuzz(site: &Site) {
    // Through the store's own layer, which gives the catalog's pages their checksums.
    let (path, flags) = (site.path("db/catalog.sqlite"), rusqlite::OpenFlags::default());
    let catalog = rusqlite::Connection::open_with_flags_and_vfs(path, flags, c"geostrata").unwrap();
    catalog.pragma_update(None, "synchronous", "OFF").unwrap();
    let segments: Vec<(i64, Vec<u8>, u32)> = {
        let mut query =
            catalog.prepare("SELECT id, inline, checksum FROM segments ORDER BY id").unwrap();
        query.query_map([], |row| row.try_into()).unwrap().map(Result::unwrap).collect()
    };
    let catalog = std::sync::Mutex::new(catalog);
    let store = |id: i64, bytes: &[u8], checksum: u32| {
        let sql =
            "UPDATE segments SET inline = ?2, bytes = length(?2), checksum = ?3 WHERE id = ?1";
        catalog.lock().unwrap().execute(sql, (id, bytes, checksum)).unwrap();
    };
    Target::new().run(60, |mutator| {
        segments.iter().for_each(|(id, bytes, checksum)| store(*id, bytes, *checksum));
        let (id, bytes, _) = mutator.pick(&segments);
        let (bytes, checksum) = mutated(bytes, mutator);
        store(*id, &bytes, checksum);
        read(&Database::open(&site.path("db"))?)
    });
}

#[test]
fn as_written() {
    fuzz(&Site::new());
}

#[test]
fn compressed() {
    let site = Site::new();
    site.db.compress(None).unwrap();
    fuzz(&site);
}
