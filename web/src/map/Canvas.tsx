import type { ComponentChildren } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { useSession } from "../session";
import { createStore } from "../store";
import { Empty } from "../ui/states";
import { useBaseMap } from "./base";
import type { Engine, Events } from "./engine";
import { type Layer, type Mark, styleOf } from "./layers";

const darkness = matchMedia("(prefers-color-scheme: dark)");
const prefersDark = createStore(darkness.matches);
darkness.addEventListener("change", () => prefersDark.set(darkness.matches));

export const loadEngine = () => import("./engine");

interface Props extends Partial<Pick<Events, "moved" | "picked">> {
  label: string;
  layers: Layer[];
  marks: Mark[];
  located: boolean;
  controls: boolean;
  /** Whether its owner is still finding out where to look. */
  waiting: boolean;
  onEngine: (engine: Engine | undefined) => void;
  children?: ComponentChildren;
}

/** A map that draws what it is given. Its owner moves the camera, through the engine. */
export function Canvas(props: Props) {
  const { located, controls } = props;
  const container = useRef<HTMLDivElement>(null);
  const latest = useRef(props);
  latest.current = props;
  const [engine, setEngine] = useState<Engine>();
  const [isBroken, setBroken] = useState(false);
  const [isBusy, setBusy] = useState(true);
  const [isCrowded, setCrowded] = useState(false);
  const [failed, setFailed] = useState<string>();
  const configured = useSession().base_map;
  const baseMap = located ? configured : null;
  const base = useBaseMap(baseMap);
  // Base maps are light, nearly all of them.
  const theme = prefersDark.use() && !baseMap ? "dark" : "light";

  useEffect(() => {
    let made: Engine | undefined;
    let isWanted = true;
    loadEngine()
      .then(({ Engine }) => {
        if (!isWanted || !container.current) return;
        made = new Engine(
          container.current,
          { theme, baseMap, located, controls },
          {
            moved: (...place) => latest.current.moved?.(...place),
            picked: (found) => latest.current.picked?.(found),
            failed: setFailed,
            busy: setBusy,
            crowded: setCrowded,
          },
        );
        setEngine(made);
        latest.current.onEngine(made);
      })
      .catch(() => setBroken(true));
    return () => {
      isWanted = false;
      setEngine(undefined);
      latest.current.onEngine(undefined);
      made?.remove();
    };
  }, [theme, baseMap, located, controls]);

  const contents = JSON.stringify([props.layers, props.marks]);
  useEffect(() => {
    setFailed(undefined);
    engine?.show(styleOf(base.style, latest.current.layers, latest.current.marks, theme));
  }, [engine, contents, base.style, theme]);

  if (isBroken) {
    return (
      <Empty icon="map" title="The map cannot be drawn">
        <p>Turn on WebGL in this browser, and reload. The tables work without it.</p>
      </Empty>
    );
  }
  const table = failed?.match(/^(?:rows|diff):(.*)/s)?.[1];
  return (
    <div class="map" role="group" aria-label={props.label} aria-busy={isBusy || props.waiting}>
      <div ref={container} />
      <div class="map-notes">
        {props.waiting && <p class="loading">Finding the extent…</p>}
        {isCrowded && controls && <p>Squares show where rows are. Zoom in to see their shapes.</p>}
        {table !== undefined && (
          <p role="alert">Part of {table} did not load. Move the map to try again.</p>
        )}
        {baseMap && (base.failed || (failed !== undefined && table === undefined)) && (
          <p>The base map did not load. Check its address in the server’s settings.</p>
        )}
        {!located && controls && <p>No known CRS: shapes are drawn in their own coordinates.</p>}
      </div>
      {props.children}
    </div>
  );
}
