import { type Kind, LOOKS, SIGNS } from "./symbols";

export function Sign({ of }: { of: Kind }) {
  const { body, mark } = SIGNS[LOOKS[of].sign];
  return (
    <svg class={`sign ${of}`} viewBox="0 0 20 20" aria-hidden="true">
      <path d={body} />
      <path d={mark} />
    </svg>
  );
}

export function Legend({ kinds }: { kinds: Kind[] }) {
  return (
    <ul class="legend" aria-label="Legend">
      {kinds.map((kind) => (
        <li key={kind}>
          <Sign of={kind} />
          {LOOKS[kind].label}
        </li>
      ))}
    </ul>
  );
}
