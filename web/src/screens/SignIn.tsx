import { useState } from "preact/hooks";
import { useAddress } from "../address";
import { api, type Problem, send } from "../api/client";
import logo from "../logo.svg";
import { Field, fieldsOf } from "../ui/Dialog";
import { Note, ProblemNote } from "../ui/states";
import { useAction } from "../ui/toasts";

export function SignIn() {
  const { screen, params } = useAddress();
  const [error, setError] = useState<Problem>();
  const { busy, run } = useAction(setError);
  return (
    <main class="sign-in">
      <form
        class="card"
        onSubmit={(event) => {
          event.preventDefault();
          const credentials = fieldsOf(event.currentTarget);
          run(async () => {
            await send("POST", api("session"), credentials);
            if (screen === "sign-in") location.hash = params.then ?? "";
            location.reload();
          });
        }}
      >
        <h1 class="brand">
          <img src={logo} alt="" />
          Sign in to Geostrata
        </h1>
        {params.link === "used" && (
          <Note tone="warn">
            <b>That link has been used, or is more than a day old.</b> Sign in with your key and
            secret, or ask an administrator for a new link.
          </Note>
        )}
        <Field label="Key">
          <input name="key" required autoFocus autoComplete="username" spellcheck={false} />
        </Field>
        <Field label="Secret">
          <input name="secret" type="password" required autoComplete="current-password" />
        </Field>
        <ProblemNote error={error} />
        <button class="primary" disabled={busy}>
          Sign in
        </button>
        <p class="muted">
          No account? An administrator can make one with <code>strata user add</code>, which prints
          its key and secret.
        </p>
      </form>
    </main>
  );
}
