import type { StyleSpecification } from "maplibre-gl";
import { useEffect, useState } from "preact/hooks";

const styles = new Map<string, Promise<StyleSpecification>>();

async function load(address: string): Promise<StyleSpecification> {
  if (address.includes("{z}")) {
    return {
      version: 8,
      sources: { base: { type: "raster", tiles: [address], tileSize: 256, maxzoom: 19 } },
      layers: [
        {
          id: "base",
          type: "raster",
          source: "base",
          paint: { "raster-saturation": -0.6, "raster-opacity": 0.8 },
        },
      ],
    };
  }
  const style = (await (await fetch(address)).json()) as StyleSpecification;
  if (!Array.isArray(style.layers)) throw new Error("not a style");
  return style;
}

/** The configured base map: a MapLibre style, or the address of raster tiles. */
export function useBaseMap(address: string | null) {
  const [loaded, setLoaded] = useState<{ style?: StyleSpecification; failed?: boolean }>({});
  useEffect(() => {
    if (!address) return;
    const style = styles.get(address) ?? load(address);
    styles.set(address, style);
    style.then(
      (style) => setLoaded({ style }),
      () => setLoaded({ failed: true }),
    );
  }, [address]);
  return address ? loaded : {};
}
