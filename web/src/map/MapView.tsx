import type { ComponentChildren } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { adjust, currentAddress, useAddress } from "../address";
import { get } from "../api/client";
import type { TileJson } from "../api/types";
import { IconButton } from "../ui/Icon";
import { Loading } from "../ui/states";
import { type Bounds, boundsOf, union } from "./bounds";
import { Canvas } from "./Canvas";
import type { Engine, Events } from "./engine";
import { type Layer, type Mark, sourceOf, tilesAddress } from "./layers";

/**
 * The TileJSON of each layer, by source; null if it has none. It is asked for once for each
 * `subject`, not at each step in time.
 */
export function useExtents(layers: Layer[], subject: string) {
  const [known, setKnown] = useState<Partial<Record<string, TileJson | null>>>({});
  const asked = useRef(new Map<string, string>());
  useEffect(() => {
    for (const layer of layers) {
      const id = `${subject} ${sourceOf(layer)}`;
      const [address, before] = [tilesAddress(layer), asked.current.get(id)];
      // A table that one moment lacks may be there at another.
      if (before && (known[id] !== null || before === address)) continue;
      asked.current.set(id, address);
      void get<TileJson>(address)
        .catch(() => null)
        .then((found) => setKnown((known) => ({ ...known, [id]: found })));
    }
  });
  return (layer: Layer) => known[`${subject} ${sourceOf(layer)}`];
}

interface Props {
  layers: Layer[];
  /** The table that the map is about. One without a known CRS is shown alone. */
  table: string;
  /** What the layers show. When it changes, their extents are asked for again. */
  subject: string;
  /** Which layers the camera takes in at first. */
  frames: (layer: Layer) => boolean;
  marks: Mark[];
  /** Further marks, which the camera does not follow. */
  otherMarks?: Mark[];
  /** Names the chosen row. When it changes, the map brings the marks into sight. */
  chosen: string | undefined;
  onPick: Events["picked"];
  onBounds?: (bounds: Bounds) => void;
  children?: ComponentChildren;
}

/** A screen's main map, whose camera is part of the address. */
export function MapView(props: Props) {
  const { table, chosen, subject } = props;
  const { view } = useAddress().params;
  const [engine, setEngine] = useState<Engine>();
  const extentOf = useExtents(props.layers, subject);

  const own = props.layers.find((layer) => layer.table === table);
  const ownExtent = own ? extentOf(own) : null;
  const wasLocated = useRef<boolean>(undefined);
  if (ownExtent !== undefined) wasLocated.current = ownExtent?.located ?? true;
  const located = wasLocated.current;
  const layers = props.layers.filter((layer) =>
    located ? (extentOf(layer)?.located ?? layer.table === table) : layer.table === table,
  );
  const framed = props.layers.filter(props.frames);
  const isMeasured = framed.every((layer) => extentOf(layer) !== undefined);
  const whole = union(
    layers.filter(props.frames).flatMap((layer) => {
      const bounds = extentOf(layer)?.bounds;
      return bounds ? [bounds] : [];
    }),
  );

  // A view in the address wins over the row that came with it.
  const revealed = useRef(view ? chosen : undefined);
  const space = located ? "" : table;
  const placed = useRef<{ engine: Engine; view?: string; space: string; table: string }>(undefined);
  const [isPlaced, setPlaced] = useState(false);
  const marked = boundsOf(props.marks.map((mark) => mark.shape));
  useEffect(() => {
    // The camera may have moved since the render that this effect belongs to.
    const { view } = currentAddress().params;
    if (!engine || (!view && !isMeasured)) return;
    const before = placed.current;
    const isNewView = before?.engine !== engine || before.view !== view;
    const isLinked = before && view && before.view !== view;
    const isNewTable = before && before.table !== table && !isLinked;
    if (isNewTable && !isMeasured) return;
    placed.current = { engine, view, space, table };
    if (isLinked) revealed.current = chosen;
    if (isNewTable && whole && (before.space !== space || !engine.sees(whole))) engine.fit(whole);
    else if (isNewView && !(view && engine.jump(view)) && whole) engine.fit(whole);
    setPlaced(true);
    if (chosen === undefined) revealed.current = undefined;
    else if (chosen !== revealed.current && marked) {
      revealed.current = chosen;
      engine.reveal(marked);
    }
  }, [engine, space, table, view, chosen, marked, isMeasured, whole]);

  if (located === undefined) return <Loading what="Opening the map" />;
  return (
    <Canvas
      label="Map"
      // Tiles of the whole world would be asked for, if the camera were not in its place first.
      layers={isPlaced ? layers : []}
      marks={[...(props.otherMarks ?? []), ...props.marks]}
      located={located}
      controls
      waiting={!isPlaced}
      onEngine={setEngine}
      moved={(view, bounds) => {
        if (!engine || placed.current?.engine !== engine) return;
        // A resize counts as a move, and must not overwrite a view that has yet to be taken.
        if (placed.current.view !== currentAddress().params.view) return;
        placed.current.view = view;
        adjust({ view });
        props.onBounds?.(bounds);
      }}
      picked={(found) => {
        revealed.current = found && rowName(found.table, found.key);
        props.onPick(found);
      }}
    >
      <div class="map-fit">
        <IconButton
          icon="fit"
          label="Zoom to everything"
          onClick={() => whole && engine?.fit(whole)}
        />
      </div>
      {props.children}
    </Canvas>
  );
}

export const rowName = (table: string, key: string | undefined) =>
  key === undefined ? undefined : JSON.stringify([table, key]);
