/** What a map shows, as a MapLibre style. */

import type { ExpressionSpecification, LayerSpecification, StyleSpecification } from "maplibre-gl";
import { type Params, query } from "../address";
import type { Operation, Shape } from "../api/types";
import { type Kind, type Look, LOOKS } from "./symbols";

/** A table's rows, or its differences between the `sides` that a request names, as tiles. */
export type Layer = { table: string } & (
  { at: string; colour?: string | undefined } | { sides: Params; operation?: Operation | undefined }
);

/** A single shape drawn over the tiles. Without a kind, it only gets the halo of what is chosen. */
export interface Mark {
  shape: Shape | null | undefined;
  kind?: Kind;
  faint?: boolean;
  chosen?: boolean;
}

export type Theme = "light" | "dark";

export const PAPER = { light: "#f6f5f1", dark: "#141a20" };
const BACKDROP = { light: "#8d949b", dark: "#6f7b87" };
const ANY_CHANGE = { light: "#7d62c4", dark: "#b39df0" };
const HALO = { light: "#ffc928", dark: "#d9a900" };

/** The address of a layer's TileJSON, or of what lies below it. */
export function tilesAddress(layer: Layer, below = ""): string {
  const [path, params]: [string, Params] =
    "at" in layer ? ["", { at: layer.at }] : ["/diff", layer.sides];
  return `tiles/${encodeURIComponent(layer.table)}${path}${below}${query(params)}`;
}

export const sourceOf = (layer: Layer) => `${"at" in layer ? "rows" : "diff"}:${layer.table}`;

type Test = ExpressionSpecification;
type Origin = { source: string; "source-layer"?: string };

const is = (name: string, value: string | boolean): Test => ["==", ["get", name], value];
const ofType = (type: string, test: Test | true = true): Test => [
  "all",
  ["in", ["geometry-type"], ["literal", [type, `Multi${type}`]]],
  test,
];
const byZoom = (far: number, near: number): Test => [
  "interpolate",
  ["linear"],
  ["zoom"],
  11,
  far,
  17,
  near,
];

/** Layers in the order of drawing, so that no area hides a line, and no line a point. */
class Stack {
  areas: LayerSpecification[] = [];
  lines: LayerSpecification[] = [];
  points: LayerSpecification[] = [];

  constructor(readonly theme: Theme) {}

  get all() {
    return [...this.areas, ...this.lines, ...this.points];
  }

  density(
    id: string,
    source: string,
    colour: string,
    strength: number,
    filter: Test | true = true,
  ) {
    const opacity: Test = [
      "interpolate",
      ["linear"],
      ["log10", ["get", "rows"]],
      0,
      0.3 * strength,
      3.5,
      strength,
    ];
    const paint = { "fill-color": colour, "fill-opacity": opacity, "fill-antialias": false };
    this.areas.push({
      id: `${id} density`,
      type: "fill",
      source,
      "source-layer": "density",
      filter,
      paint,
    });
  }

  rows(source: string, own: string | undefined) {
    const colour = own ?? BACKDROP[this.theme];
    const origin = { source, "source-layer": "rows" };
    const opacity = own ? 1 : 0.6;
    this.density(source, source, colour, own ? 0.9 : 0.35);
    this.areas.push(
      {
        id: `${source} area`,
        type: "fill",
        ...origin,
        filter: ofType("Polygon"),
        paint: { "fill-color": colour, "fill-opacity": own ? 0.2 : 0.09, "fill-antialias": false },
      },
      {
        id: `${source} edge`,
        type: "line",
        ...origin,
        filter: ofType("Polygon"),
        paint: {
          "line-color": colour,
          "line-width": byZoom(0.3, 1),
          "line-opacity": opacity * 0.8,
        },
      },
    );
    this.lines.push({
      id: `${source} line`,
      type: "line",
      ...origin,
      filter: ofType("LineString"),
      layout: { "line-join": "round", "line-cap": "round" },
      paint: {
        "line-color": colour,
        "line-width": byZoom(1, own ? 2.5 : 1.5),
        "line-opacity": opacity,
      },
    });
    this.points.push({
      id: `${source} point`,
      type: "circle",
      ...origin,
      filter: ofType("Point"),
      paint: {
        "circle-color": colour,
        "circle-radius": byZoom(2.5, own ? 5.5 : 3.5),
        "circle-stroke-color": PAPER[this.theme],
        "circle-stroke-width": byZoom(0.5, 1.5),
      },
    });
  }

  kind(id: string, origin: Origin, kind: Kind, test: Test, opacity: Test | number = 1) {
    const look: Look = LOOKS[kind];
    const stroke = {
      "line-color": look[this.theme],
      "line-opacity": opacity,
      ...(look.dashes && { "line-dasharray": look.dashes }),
    };
    const sign = {
      "icon-image": `sign ${kind}`,
      "icon-allow-overlap": true,
      "icon-ignore-placement": true,
    };
    this.areas.push(
      {
        id: `${id} area`,
        type: "fill",
        ...origin,
        filter: ofType("Polygon", ["all", test, ["!", is("faint", true)]]),
        paint: { "fill-pattern": `hatch ${kind}` },
      },
      {
        id: `${id} edge`,
        type: "line",
        ...origin,
        filter: ofType("Polygon", test),
        paint: { ...stroke, "line-width": byZoom(1, 2) },
      },
    );
    this.lines.push(
      {
        id: `${id} line`,
        type: "line",
        ...origin,
        filter: ofType("LineString", test),
        paint: { ...stroke, "line-width": byZoom(2, 3) },
      },
      {
        id: `${id} beads`,
        type: "symbol",
        ...origin,
        filter: ofType("LineString", test),
        layout: {
          ...sign,
          "symbol-placement": "line",
          "symbol-spacing": 90,
          "icon-size": 0.6,
          "icon-rotation-alignment": "viewport",
        },
        paint: { "icon-opacity": opacity },
      },
    );
    this.points.push({
      id: `${id} point`,
      type: "symbol",
      ...origin,
      filter: ofType("Point", test),
      layout: { ...sign, "icon-size": byZoom(0.6, 1) },
      paint: { "icon-opacity": opacity },
    });
  }

  differences(source: string, only: Operation | undefined) {
    const kinds: [Kind, Operation, string][] = [
      ["before", "UPDATE", "old"],
      ["deleted", "DELETE", "old"],
      ["updated", "UPDATE", "new"],
      ["inserted", "INSERT", "new"],
    ];
    // Squares of several kinds would lie on each other, and the top colour would hide the rest.
    const once: Test = ["any", is("side", "new"), is("operation", "DELETE")];
    if (!only) this.density(source, source, ANY_CHANGE[this.theme], 0.8, once);
    for (const [kind, operation, side] of kinds) {
      if (only && only !== operation) continue;
      const test: Test = ["all", is("operation", operation), is("side", side)];
      if (only && kind !== "before")
        this.density(`${source} ${kind}`, source, LOOKS[kind][this.theme], 0.95, test);
      this.kind(`${source} ${kind}`, { source, "source-layer": "rows" }, kind, test);
    }
  }

  halo() {
    const colour = HALO[this.theme];
    this.lines.push({
      id: "halo line",
      type: "line",
      source: "marks",
      filter: is("chosen", true),
      layout: { "line-join": "round", "line-cap": "round" },
      paint: { "line-color": colour, "line-width": 8, "line-opacity": 0.75 },
    });
    this.points.push({
      id: "halo point",
      type: "circle",
      source: "marks",
      filter: ofType("Point", is("chosen", true)),
      paint: { "circle-color": colour, "circle-radius": 14, "circle-opacity": 0.75 },
    });
  }
}

const MAX_ZOOM = 20;

/** The style of the base map, with the layers and marks over it. */
export function styleOf(
  base: StyleSpecification | undefined,
  layers: Layer[],
  marks: Mark[],
  theme: Theme,
): StyleSpecification {
  const root = new URL(".", location.href).href;
  const drawn = marks.flatMap(({ shape, ...properties }) =>
    shape ? [{ type: "Feature" as const, geometry: shape, properties }] : [],
  );
  const sources: StyleSpecification["sources"] = {
    ...base?.sources,
    marks: { type: "geojson", maxzoom: 22, data: { type: "FeatureCollection", features: drawn } },
  };
  const [under, over] = [new Stack(theme), new Stack(theme)];
  // The halo goes beneath the differences if there are any, and else beneath the rows.
  (layers.every((layer) => "at" in layer) ? under : over).halo();
  for (const layer of layers) {
    const source = sourceOf(layer);
    sources[source] = {
      type: "vector",
      maxzoom: MAX_ZOOM,
      tiles: [root + tilesAddress(layer, "/{z}/{x}/{y}.mvt")],
    };
    if ("at" in layer) under.rows(source, layer.colour);
    else over.differences(source, layer.operation);
  }
  for (const kind of new Set(marks.flatMap((mark) => mark.kind ?? []))) {
    over.kind(`marks ${kind}`, { source: "marks" }, kind, is("kind", kind), [
      "case",
      is("faint", true),
      0.35,
      1,
    ]);
  }
  const paper: LayerSpecification = {
    id: "paper sheet",
    type: "background",
    paint: { "background-color": PAPER[theme] },
  };
  return {
    ...base,
    version: 8,
    transition: { duration: 0 },
    sources,
    layers: [paper, ...(base?.layers ?? []), ...under.all, ...over.all],
  };
}
