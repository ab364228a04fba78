/** All that touches MapLibre. It is loaded on demand, so the rest of the page does not wait for it. */

import {
  Map as MapLibre,
  NavigationControl,
  type Point,
  ScaleControl,
  setWorkerUrl,
  type StyleSpecification,
} from "maplibre-gl";
import "maplibre-gl/dist/maplibre-gl.css";
import workerUrl from "maplibre-gl/dist/maplibre-gl-worker.mjs?url";
import type { Bounds } from "./bounds";
import { PAPER, type Theme } from "./layers";
import { hatchImage, LOOKS, PIXEL_RATIO, signImage } from "./symbols";

export interface Events {
  /** `view` is zoom/latitude/longitude. */
  moved: (view: string, bounds: Bounds) => void;
  picked: (found: { table: string; key: string; isChange: boolean } | undefined) => void;
  failed: (source: string) => void;
  busy: (isBusy: boolean) => void;
  /** Whether the middle of the map has density in place of shapes. */
  crowded: (isCrowded: boolean) => void;
}

export interface Options {
  theme: Theme;
  baseMap: string | null;
  /** Whether distances on the map are real. */
  located: boolean;
  controls: boolean;
}

const REACH = 5;
const CLOSEST_FIT = 18;

export class Engine {
  private readonly map: MapLibre;
  private readonly ready: Promise<unknown>;

  constructor(
    container: HTMLElement,
    options: Options,
    private readonly events: Events,
  ) {
    // The worker's script is cached with its security policy, which names the base map.
    setWorkerUrl(
      options.baseMap ? `${workerUrl}?${encodeURIComponent(options.baseMap)}` : workerUrl,
    );
    const map = new MapLibre({
      container,
      style: { version: 8, sources: {}, layers: [] },
      maxZoom: 23,
      fadeDuration: 0,
      dragRotate: false,
      maxPitch: 0,
      renderWorldCopies: false,
      attributionControl: options.baseMap ? { compact: true } : false,
    });
    this.map = map;
    map.touchZoomRotate.disableRotation();
    map.keyboard.disableRotation();
    if (options.controls) map.addControl(new NavigationControl({ showCompass: false }));
    if (options.located) map.addControl(new ScaleControl(), "bottom-right");
    this.ready = map.once("style.load").then(() => {
      for (const [kind, look] of Object.entries(LOOKS)) {
        const [colour, density] = [look[options.theme], { pixelRatio: PIXEL_RATIO }];
        map.addImage(`sign ${kind}`, signImage(look.sign, colour, PAPER[options.theme]), density);
        map.addImage(`hatch ${kind}`, hatchImage(look.sign, colour), density);
      }
    });
    map.on("moveend", () => events.moved(this.view, map.getBounds().toArray().flat() as Bounds));
    map.on("click", ({ point, lngLat }) => {
      const feature = this.featureAt(point);
      if (feature?.sourceLayer === "density")
        map.easeTo({ center: lngLat, zoom: map.getZoom() + 2 });
      else
        events.picked(
          feature && {
            table: feature.source.replace(/^\w+:/, ""),
            key: String(feature.properties.key),
            isChange: feature.source.startsWith("diff:"),
          },
        );
    });
    map.on("mousemove", ({ point }) => {
      if (!map.isMoving()) map.getCanvas().style.cursor = this.featureAt(point) ? "pointer" : "";
    });
    map.on("error", (event) => events.failed("sourceId" in event ? String(event.sourceId) : ""));
    map.on("sourcedataloading", () => events.busy(true));
    map.on("idle", () => {
      const middle = this.featuresAround(map.project(map.getCenter()), 40);
      events.crowded(middle.some(({ sourceLayer }) => sourceLayer === "density"));
      events.busy(false);
    });
  }

  /** Our own features within some pixels of a point, topmost first. */
  private featuresAround({ x, y }: Point, reach: number) {
    const found = this.map.queryRenderedFeatures([
      [x - reach, y - reach],
      [x + reach, y + reach],
    ]);
    return found.filter(({ source }) => /^(rows|diff):/.test(source));
  }

  /** The topmost feature at or near a point. Of areas, the one that is hit wins over its neighbours. */
  private featureAt(point: Point) {
    const [top] = this.featuresAround(point, REACH);
    if (!top?.geometry.type.endsWith("Polygon")) return top;
    return this.featuresAround(point, 0.5).find(({ source }) => source === top.source) ?? top;
  }

  get view(): string {
    const [zoom, { lat, lng }] = [this.map.getZoom(), this.map.getCenter()];
    const digits = Math.max(2, Math.ceil(zoom / 3.3 + 1));
    return `${zoom.toFixed(2)}/${lat.toFixed(digits)}/${lng.toFixed(digits)}`;
  }

  /** Goes to a view, and says whether it was one. */
  jump(view: string): boolean {
    const [zoom = NaN, lat = NaN, lng = NaN] = view.split("/").map(Number);
    if (!Number.isFinite(zoom + lat + lng) || Math.abs(lat) > 90) return false;
    if (view !== this.view) this.map.jumpTo({ zoom, center: [lng, lat] });
    return true;
  }

  /** MapLibre works out the difference from the style before, and keeps old tiles until new ones come. */
  show(style: StyleSpecification) {
    this.events.busy(true);
    void this.ready.then(() => {
      this.map.setStyle(style, { validate: false });
      this.map.triggerRepaint();
    });
  }

  private cameraFor([west, south, east, north]: Bounds, maxZoom: number, margin: number) {
    const { clientWidth, clientHeight } = this.map.getContainer();
    const padding = Math.min(clientWidth, clientHeight) * margin;
    const within = (latitude: number) => Math.max(-85, Math.min(85, latitude));
    return this.map.cameraForBounds([west, within(south), east, within(north)], {
      padding,
      maxZoom,
    });
  }

  fit(bounds: Bounds, maxZoom = CLOSEST_FIT, margin = 0.09) {
    this.map.resize();
    this.map.jumpTo(this.cameraFor(bounds, maxZoom, margin) ?? {});
  }

  sees([west, south, east, north]: Bounds): boolean {
    const sight = this.map.getBounds();
    return (
      west <= sight.getEast() &&
      east >= sight.getWest() &&
      south <= sight.getNorth() &&
      north >= sight.getSouth()
    );
  }

  /** Moves only if the bounds are out of sight, or too small to make out. */
  reveal(bounds: Bounds) {
    const [sight, zoom] = [this.map.getBounds(), this.map.getZoom()];
    const camera = this.cameraFor(bounds, CLOSEST_FIT, 0.25);
    if (camera?.zoom === undefined) return;
    const isPoint = bounds[0] === bounds[2] && bounds[1] === bounds[3];
    const isLegible = isPoint ? zoom > 12 : camera.zoom - zoom < 4;
    const isInSight =
      sight.contains([bounds[0], bounds[1]]) && sight.contains([bounds[2], bounds[3]]);
    if (isInSight && isLegible) return;
    this.map.jumpTo({ ...camera, zoom: isLegible ? Math.min(zoom, camera.zoom) : camera.zoom - 1 });
  }

  remove() {
    this.map.remove();
  }
}
