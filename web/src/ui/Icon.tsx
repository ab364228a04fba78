const PATHS = {
  map: "M2 5l5-2 6 2 5-2v12l-5 2-6-2-5 2zM7 3v12M13 5v12",
  versions:
    "M6 6v8M14 8c0 4-8 2-8 6M4 4a2 2 0 104 0 2 2 0 10-4 0M4 16a2 2 0 104 0 2 2 0 10-4 0M12 6a2 2 0 104 0 2 2 0 10-4 0",
  review: "M3 3h10v10H3zM16 7h1v10H7v-1M8 6v4M6 8h4",
  conflicts: "M10 3l8 14H2zM10 8v4M10 14.4v.2",
  deliveries: "M10 2l7 4v8l-7 4-7-4V6zM3 6l7 4 7-4M10 10v8",
  health: "M2 10h4l2-6 4 12 2-6h4",
  table: "M3 4h14v12H3zM3 8h14M3 12h14M8 8v8",
  check: "M4 10.5l4 4 8-9",
  close: "M5 5l10 10M15 5L5 15",
  plus: "M10 4v12M4 10h12",
  download: "M10 3v10M6 9l4 4 4-4M4 17h12",
  upload: "M10 13V3M6 7l4-4 4 4M4 17h12",
  reconcile: "M10 4v12M5 11l5 5 5-5",
  post: "M10 16V4M5 9l5-5 5 5",
  trash: "M4 6h12M8 6V3h4v3M6 6l1 11h6l1-11",
  previous: "M12 5l-5 5 5 5",
  next: "M8 5l5 5-5 5",
  play: "M6 4l10 6-10 6z",
  pause: "M7 4v12M13 4v12",
  marker: "M5 18V3h11l-3 4 3 4H5",
  clock: "M3 10a7 7 0 1014 0 7 7 0 10-14 0M10 6v4l3 2",
  undo: "M7 4L3 8l4 4M3 8h9a4 4 0 010 8H8",
  swap: "M4 7h12l-3-3M16 13H4l3 3",
  fit: "M3 7V3h4M13 3h4v4M17 13v4h-4M7 17H3v-4",
  lock: "M5 9h10v8H5zM7 9V6a3 3 0 016 0v3",
  info: "M3 10a7 7 0 1014 0 7 7 0 10-14 0M10 10v4M10 6.6v.2",
  search: "M3 9a6 6 0 1012 0A6 6 0 103 9M13.5 13.5L17 17",
  edit: "M4 16l1-4 8-8 3 3-8 8zM11 6l3 3",
};

export type IconName = keyof typeof PATHS;

export function Icon({ name }: { name: IconName }) {
  return (
    <svg class="icon" viewBox="0 0 20 20" aria-hidden="true">
      <path d={PATHS[name]} />
    </svg>
  );
}

interface IconButtonProps {
  icon: IconName;
  label: string;
  disabled?: boolean;
  onClick: () => void;
}

export function IconButton({ icon, label, ...rest }: IconButtonProps) {
  return (
    <button type="button" class="quiet square" aria-label={label} title={label} {...rest}>
      <Icon name={icon} />
    </button>
  );
}
