/** Makes the page's types from the server's OpenAPI document. With --check, fails if they are stale. */

import { readFileSync, writeFileSync } from "node:fs";
import process from "node:process";
import openapiTS, { astToString, stringToAST } from "openapi-typescript";

const OUT = "src/api/schema.ts";

/** What the document leaves open, and the page's requests settle. */
const NARROWED = {
  "#/components/schemas/Shape": "GeoJSON.Geometry | null",
  "#/components/schemas/Values":
    "Record<string, null | boolean | number | string | GeoJSON.Geometry>",
};

const document = JSON.parse(readFileSync("../crates/server/openapi.json", "utf8"));
const nodes = await openapiTS(
  { ...document, paths: {} },
  {
    defaultNonNullable: false,
    transform: (_, { path }) => NARROWED[path] && stringToAST(`type T = ${NARROWED[path]}`)[0].type,
  },
);
const heading = "// Made by `npm run types` from crates/server/openapi.json. Do not edit.\n\n";
const text = heading + astToString(nodes, { formatOptions: { removeComments: true } });

if (!process.argv.includes("--check")) writeFileSync(OUT, text);
else if (readFileSync(OUT, "utf8") !== text) throw new Error(`${OUT} is stale: run npm run types`);
