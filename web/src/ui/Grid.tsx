/** A table that draws only the rows in sight, however many there are. */

import type { ComponentChildren } from "preact";
import { useEffect, useId, useLayoutEffect, useRef, useState } from "preact/hooks";
import { useSize } from "./size";

const ROW = 30;
/** Browsers cap an element's height. Past this, a pixel of the scroll bar stands for several. */
const TALLEST = 8_000_000;
const WIDEST = 300;

/** About how many pixels a cell needs for a text. */
export const widthOfText = (text: string, widest = WIDEST) =>
  Math.min(widest, text.length * 8 + 28);

export interface GridColumn<T> {
  id: string;
  title: ComponentChildren;
  /** In pixels. With `text`, it is the least, and the column widens to what has been in sight. */
  width: number;
  text?: (row: T) => string;
  /** Whether its text is never cut, as a key's, which may differ only at its end. */
  whole?: boolean;
  numeric?: boolean;
  /** Whether it takes the room that is left over. */
  grows?: boolean;
  cell: (row: T) => ComponentChildren;
  cellClass?: (row: T) => string;
}

interface Props<T> {
  label: string;
  columns: GridColumn<T>[];
  total: number;
  row: (index: number) => T | undefined;
  /** The chosen row, which is scrolled into sight when it changes. */
  current?: number | undefined;
  onLook?: (first: number) => void;
  /** `isHeld` says that a key is being held down, and has picked the row before this one too. */
  onPick?: (row: T, index: number, isHeld: boolean) => void;
  onSpace?: ((row: T) => void) | undefined;
}

export function Grid<T>({
  label,
  columns,
  total,
  row,
  current,
  onLook,
  onPick,
  onSpace,
}: Props<T>) {
  const scroller = useRef<HTMLDivElement>(null);
  const id = useId();
  const { height } = useSize(scroller);
  const [scrolled, setScrolled] = useState(0);
  const [widths, setWidths] = useState(new Map<string, number>());
  const needed = useRef(new Map<string, number>());
  /** The row that the keyboard has asked for, until its page has come. */
  const [wanted, setWanted] = useState<number>();
  const isHeld = useRef(false);

  const full = (total + 1) * ROW;
  const extent = Math.min(full, TALLEST);
  const scale = full > extent ? (full - height) / (extent - height) : 1;
  const top = Math.max(0, Math.min(scrolled * scale, full - height));
  const first = Math.floor(top / ROW);
  const inSight = Math.max(1, Math.floor(height / ROW) - 1);
  const indexes = Array.from({ length: Math.min(inSight + 2, total - first) }, (_, n) => first + n);
  const cursor = wanted ?? current;

  useEffect(() => onLook?.(first));

  useLayoutEffect(() => {
    const element = scroller.current;
    if (!element || cursor === undefined || !height) return;
    const [least, most] = [((cursor + 2) * ROW - height) / scale, (cursor * ROW) / scale];
    element.scrollTop = Math.min(Math.max(element.scrollTop, Math.ceil(least)), Math.floor(most));
  }, [cursor, height, scale]);

  const arrived = wanted === undefined ? undefined : row(wanted);
  useLayoutEffect(() => {
    if (wanted === undefined || !arrived) return;
    setWanted(undefined);
    onPick?.(arrived, wanted, isHeld.current);
  }, [wanted, arrived, onPick]);

  function onKeyDown(event: KeyboardEvent) {
    if (!onPick || event.target !== event.currentTarget) return;
    const from = cursor ?? first - 1;
    const moves: Partial<Record<string, number>> = {
      ArrowDown: from + 1,
      ArrowUp: from - 1,
      PageDown: from + inSight,
      PageUp: from - inSight,
      Home: 0,
      End: total - 1,
    };
    const to = moves[event.key];
    const here = row(from);
    isHeld.current = event.repeat;
    if (to !== undefined) setWanted(Math.max(0, Math.min(total - 1, to)));
    else if (event.key === " " && onSpace && here) onSpace(here);
    else return;
    event.preventDefault();
  }

  function onWheel(event: WheelEvent) {
    if (scale === 1 || event.ctrlKey || event.shiftKey) return;
    event.preventDefault();
    const pixels = (event.deltaY * (event.deltaMode ? ROW : 1)) / scale;
    scroller.current?.scrollBy(event.deltaX, Math.sign(pixels) * Math.ceil(Math.abs(pixels)));
  }

  for (const { id, text, width, whole } of columns) {
    const widest = whole ? Infinity : WIDEST;
    const needs = indexes.map(row).map((it) => (it && text ? widthOfText(text(it), widest) : 0));
    needed.current.set(id, Math.max(needed.current.get(id) ?? width, ...needs));
  }
  const widthOf = ({ id, width }: GridColumn<T>) =>
    widths.get(id) ?? needed.current.get(id) ?? width;
  const tracks = columns.map((column) =>
    column.grows ? `minmax(${widthOf(column)}px, 1fr)` : `${widthOf(column)}px`,
  );
  const gridTemplateColumns = tracks.join(" ");
  const minWidth = `${columns.reduce((width, column) => width + widthOf(column), 0)}px`;
  const classOf = (column: GridColumn<T>) => (column.numeric ? "numeric" : "");

  return (
    <div
      ref={scroller}
      class={onPick ? "grid pickable" : "grid"}
      role="grid"
      tabIndex={0}
      aria-label={label}
      aria-rowcount={total + 1}
      aria-activedescendant={
        cursor !== undefined && indexes.includes(cursor) ? `${id}-${cursor}` : undefined
      }
      onScroll={(event) => setScrolled(event.currentTarget.scrollTop)}
      onKeyDown={onKeyDown}
      onWheel={onWheel}
    >
      <div style={{ height: `${extent}px`, minWidth }}>
        <div class="grid-window" style={{ height: `${Math.min(height, extent)}px` }}>
          <div class="grid-head" role="row" aria-rowindex={1} style={{ gridTemplateColumns }}>
            {columns.map((column) => (
              <div key={column.id} role="columnheader" class={classOf(column)}>
                {column.title}
                <span
                  class="grip"
                  onPointerDown={(event) => event.currentTarget.setPointerCapture(event.pointerId)}
                  onPointerMove={({ currentTarget, pointerId, clientX }) => {
                    const left = currentTarget.parentElement?.getBoundingClientRect().left ?? 0;
                    if (currentTarget.hasPointerCapture(pointerId))
                      setWidths(new Map(widths).set(column.id, Math.max(40, clientX - left)));
                  }}
                />
              </div>
            ))}
          </div>
          <div role="rowgroup" style={{ transform: `translateY(${-Math.round(top % ROW)}px)` }}>
            {indexes.map((index) => {
              const item = row(index);
              return (
                <div
                  key={index}
                  id={`${id}-${index}`}
                  role="row"
                  aria-rowindex={index + 2}
                  aria-selected={index === cursor}
                  aria-busy={!item}
                  style={{ gridTemplateColumns }}
                  onClick={() => item && onPick?.(item, index, false)}
                >
                  {columns.map((column) => (
                    <div
                      key={column.id}
                      role="gridcell"
                      class={`${classOf(column)} ${(item && column.cellClass?.(item)) ?? ""}`}
                      onPointerEnter={({ currentTarget: cell }) => {
                        cell.title = cell.scrollWidth > cell.clientWidth ? cell.textContent : "";
                      }}
                    >
                      {item && column.cell(item)}
                    </div>
                  ))}
                </div>
              );
            })}
          </div>
        </div>
      </div>
    </div>
  );
}
