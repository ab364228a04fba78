import type { ComponentChildren } from "preact";
import type { Params } from "../address";
import { api, download } from "../api/client";
import { Dialog, Field, Tick } from "./Dialog";

const FORMATS = {
  gpkg: "GeoPackage",
  xlsx: "Excel workbook",
  csv: "CSV",
  geojson: "GeoJSON",
  parquet: "GeoParquet",
  fgb: "FlatGeobuf",
  zip: "Shapefile, zipped",
  sqlite: "SQLite",
};

interface Props {
  title: string;
  /** The file's name, without its extension. */
  name: string;
  path: string[];
  params: Params;
  /** More fields, whose names are parameters of the route. */
  children?: ComponentChildren;
}

export function DownloadDialog({ title, name, path, params, children }: Props) {
  return (
    <Dialog
      title={title}
      action="Download"
      onSubmit={(fields) =>
        download(api(path, { ...params, ...fields, formulas: "text" }), `${name}.${fields.format}`)
      }
    >
      <Field label="Format">
        <select name="format">
          {Object.entries(FORMATS).map(([extension, label]) => (
            <option key={extension} value={extension}>
              {label}
            </option>
          ))}
        </select>
      </Field>
      {children}
      <Tick name="accept_loss">Accept the loss of values that the format cannot hold</Tick>
    </Dialog>
  );
}
