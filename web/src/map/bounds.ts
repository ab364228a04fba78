import type { Shape } from "../api/types";

/** West, south, east and north, in degrees. */
export type Bounds = [number, number, number, number];

function positions(shape: Shape): GeoJSON.Position[] {
  switch (shape.type) {
    case "GeometryCollection":
      return shape.geometries.flatMap(positions);
    case "Point":
      return [shape.coordinates];
    case "MultiPoint":
    case "LineString":
      return shape.coordinates;
    case "MultiLineString":
    case "Polygon":
      return shape.coordinates.flat();
    case "MultiPolygon":
      return shape.coordinates.flat(2);
  }
}

export function union(all: Bounds[]): Bounds | undefined {
  return all.length
    ? all.reduce((a, b) => [
        Math.min(a[0], b[0]),
        Math.min(a[1], b[1]),
        Math.max(a[2], b[2]),
        Math.max(a[3], b[3]),
      ])
    : undefined;
}

export function boundsOf(shapes: (Shape | null | undefined)[]): Bounds | undefined {
  const points = shapes.flatMap((shape) => (shape ? positions(shape) : []));
  return union(
    points.flatMap(([x, y]): Bounds[] => (x == null || y == null ? [] : [[x, y, x, y]])),
  );
}
