use super::*;

/// A transverse Mercator grid in feet that no register has, as GDAL spells it.
const QUARRY: &str = r#"PROJCS["Quarry ""B"" grid",GEOGCS["WGS 84",DATUM["WGS_1984",SPHEROID["WGS 84",6378137,298.257223563]],
    PRIMEM["Greenwich",0],UNIT["degree",0.0174532925199433]],PROJECTION["Transverse_Mercator"],
    PARAMETER["latitude_of_origin",12.5],PARAMETER["central_meridian",7.25],PARAMETER["scale_factor",0.9999],
    PARAMETER["false_easting",1000],PARAMETER["false_northing",0],UNIT["foot",0.3048]]"#;

fn parse(text: &str) -> Crs {
    Crs::parse(text).unwrap()
}

fn as_projjson(crs: &Crs) -> Crs {
    parse(&crs.projjson().unwrap().to_string())
}

#[test]
fn codes_have_one_spelling() {
    for text in [
        "epsg:28992",
        "28992",
        "urn:ogc:def:crs:EPSG::28992",
        "http://www.opengis.net/def/crs/EPSG/0/28992",
    ] {
        assert_eq!(parse(text).code(), Some(("EPSG", "28992")), "{text}");
    }
    for text in ["crs84", "urn:ogc:def:crs:OGC:1.3:CRS84", "CRS:84"] {
        assert_eq!(parse(text), Crs::crs84(), "{text}");
    }
}

#[test]
fn nonsense_and_unknown_codes_are_errors() {
    let deep = "PROJCS[".repeat(100_000) + "]";
    for text in [
        "",
        "EPSG:",
        "EPSG:99999",
        "FOO:1",
        "mercator",
        "POINT(1 2)",
        "PROJCS[\"a\"]]",
        "{}",
        "{",
        &deep,
    ] {
        assert!(Crs::parse(text).unwrap_err().hint().is_some(), "{text:.20}");
    }
}

#[test]
fn a_file_may_use_a_code_that_has_no_definition() {
    let crs = Crs::from_parts(Some(("epsg", "99999")), Some("undefined")).unwrap();
    assert_eq!((crs.to_string().as_str(), crs.projjson(), crs.wkt()), ("EPSG:99999", None, None));
}

#[test]
fn a_projected_code_gives_its_base_system_axes() {
    let definition = parse("EPSG:27572").projjson().unwrap();
    assert_eq!(definition["base_crs"]["coordinate_system"]["axis"][0]["unit"]["name"], "grad");
    assert_eq!(definition["id"], json!({"authority": "EPSG", "code": 27572}));
}

#[test]
fn source_text_is_kept_verbatim() {
    let crs = parse(QUARRY);
    let stored: Crs = serde_json::from_str(&serde_json::to_string(&crs).unwrap()).unwrap();
    assert_eq!(stored.wkt1().as_deref(), Some(QUARRY));
    assert_eq!(stored.to_string(), "Quarry \"B\" grid");
}

#[test]
fn wgs84_is_equivalent_across_axis_orders_but_not_dimensions() {
    assert!(parse("EPSG:4326").is_equivalent(&as_projjson(&Crs::crs84())));
    assert!(parse("EPSG:4979").is_equivalent(&parse("OGC:CRS84h")));
    assert!(!parse("EPSG:4979").is_equivalent(&Crs::crs84()));
    assert!(!parse("EPSG:4258").is_equivalent(&Crs::crs84()));
}

#[test]
fn a_custom_system_survives_every_spelling() {
    let shifted =
        QUARRY.replace("WGS_1984", "Quarry").replace("563]]", "563],TOWGS84[1,2,3,0.4,0.5,0.6,7]]");
    for crs in [parse(QUARRY), parse(&shifted)] {
        let json = as_projjson(&crs);
        for text in [json.wkt1().unwrap(), json.wkt2().unwrap()] {
            assert!(as_projjson(&parse(&text)).is_equivalent(&crs), "{text}");
        }
    }
    assert!(!parse(&shifted).is_equivalent(&parse(&shifted.replace("0.6,7", "0.6,8"))));
}

#[test]
fn any_difference_that_moves_coordinates_counts() {
    let changes = [
        ("7.25", "7.250001"),
        ("0.3048", "0.304800609601219"),
        ("0.9999", "1"),
        ("WGS_1984", "Other"),
        ("298.257223563", "298.257222101"),
        ("Transverse_Mercator", "Oblique_Stereographic"),
        ("Transverse_Mercator", "Unheard_Of"),
        ("\"Greenwich\",0", "\"Paris\",2.33722917"),
    ];
    for (old, new) in changes {
        assert!(!parse(QUARRY).is_equivalent(&parse(&QUARRY.replace(old, new))), "{new}");
    }
}

#[test]
fn a_private_code_or_a_stale_id_proves_nothing() {
    let moved = QUARRY.replace("7.25", "8");
    let numbered = |wkt| Crs::from_parts(Some(("EPSG", "100000")), Some(wkt)).unwrap();
    assert!(!numbered(QUARRY).is_equivalent(&numbered(&moved)));

    let edited = parse(&parse("EPSG:28992").wkt1().unwrap().replace("155000", "0"));
    assert!(!edited.is_equivalent(&parse("EPSG:28992")));
}

#[test]
fn a_definition_without_ids_matches_its_code() {
    for code in [4326, 3857, 2263, 3031, 3035, 2056, 5514, 27572, 28992, 7415, 8715] {
        let crs = parse(&format!("EPSG:{code}"));
        for text in [crs.wkt1().unwrap(), crs.wkt2().unwrap()] {
            let anonymous =
                parse(&text.replace("AUTHORITY[", "REMARK[").replace(",ID[", ",REMARK["));
            assert!(anonymous.code().is_none() && anonymous.is_equivalent(&crs), "{text}");
        }
    }
}

#[test]
fn a_3d_geographic_system_needs_wkt2() {
    let crs = parse("EPSG:4979");
    assert_eq!(crs.wkt1(), None);
    assert!(crs.wkt2().unwrap().contains("CS[ellipsoidal,3]"));
}
