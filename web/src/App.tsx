import { useEffect, useErrorBoundary } from "preact/hooks";
import { href, useAddress } from "./address";
import { api, send, signedOut } from "./api/client";
import { useFollowing } from "./api/follow";
import { named, refresh, useLoad, useVersions, VERSIONS } from "./api/load";
import type { Session } from "./api/types";
import logo from "./logo.svg";
import { Browse } from "./screens/browse/Browse";
import { Conflicts } from "./screens/conflicts/Conflicts";
import { Deliveries } from "./screens/deliveries/Deliveries";
import { Health } from "./screens/health/Health";
import { Review } from "./screens/review/Review";
import { SignIn } from "./screens/SignIn";
import { Versions } from "./screens/versions/Versions";
import { SessionContext } from "./session";
import { ask, Dialogs } from "./ui/Dialog";
import { Icon } from "./ui/Icon";
import { Empty, Failure, Loading } from "./ui/states";
import { Toasts, useAction } from "./ui/toasts";

const SCREENS = [
  { id: "map", title: "Map", Screen: Browse },
  { id: "versions", title: "Versions", Screen: Versions },
  { id: "review", title: "Review", Screen: Review },
  { id: "conflicts", title: "Conflicts", Screen: Conflicts },
  { id: "deliveries", title: "Deliveries", Screen: Deliveries },
  { id: "health", title: "Health", Screen: Health },
] as const;

/** The screens that show the version in the address. */
const OF_A_VERSION = ["map", "review", "conflicts"];

/** Whether the server would let an account read what a screen shows. */
function isOffered(screen: string, session: Session) {
  if (screen === "health") return session.role === "admin";
  return screen !== "deliveries" || session.all_tables;
}

export function App() {
  const { screen } = useAddress();
  const session = useLoad<Session>(api("session"));
  const isSignedOut = signedOut.use();
  if (isSignedOut || screen === "sign-in") return <SignIn />;
  if (session.data) return <Shell session={session.data} />;
  return session.error ? <Failure error={session.error} /> : <Loading what="Connecting" />;
}

function Shell({ session }: { session: Session }) {
  const { screen, params } = useAddress();
  const shown = SCREENS.find(({ id }) => id === screen);
  const crash = useErrorBoundary()[0] as unknown;
  const { run } = useAction();
  const isConnected = useFollowing(VERSIONS);
  const versions = useVersions();
  const isMissing = params.version && versions.data && !named(versions.data, params.version);

  useEffect(() => {
    document.title = [params.version, shown?.title, "Geostrata"].filter(Boolean).join(" · ");
  }, [shown, params.version]);
  // Others edit too: look again on leaving a screen, and on coming back to the tab.
  useEffect(() => () => (ask(null), refresh()), [screen]);
  useEffect(() => {
    const look = () => document.hidden || refresh();
    document.addEventListener("visibilitychange", look);
    return () => document.removeEventListener("visibilitychange", look);
  }, []);

  const signOut = () => run(() => send("DELETE", api("session")).then(() => location.reload()));
  return (
    <SessionContext.Provider value={session}>
      <header>
        <a class="brand" href={href("map")}>
          <img src={logo} alt="" />
          Geostrata
        </a>
        <nav aria-label="Screens">
          {SCREENS.filter(({ id }) => isOffered(id, session)).map(({ id, title }) => (
            <a
              key={id}
              href={href(id, { version: params.version })}
              aria-current={id === screen ? "page" : undefined}
            >
              <Icon name={id} />
              {title}
            </a>
          ))}
        </nav>
        <div class="account">
          {!isConnected && (
            <b class="badge warn" role="status" title="The screen may be out of date">
              <Icon name="conflicts" /> Not connected
            </b>
          )}
          <span>
            {session.anonymous ? "Guest" : session.name}{" "}
            {session.name !== session.role && <small>{session.role}</small>}
          </span>
          {session.anonymous ? (
            <a class="button" href={href("sign-in", { then: location.hash })}>
              Sign in
            </a>
          ) : (
            <button onClick={signOut}>Sign out</button>
          )}
        </div>
      </header>
      <main>
        {crash ? (
          <Empty icon="conflicts" title="This screen has stopped working">
            <p>Nothing in the database is affected.</p>
            <button onClick={() => location.reload()}>Reload</button>
          </Empty>
        ) : isMissing && OF_A_VERSION.includes(screen) ? (
          <Empty icon="versions" title={`There is no version ${params.version}`}>
            <p>It may have been renamed, deleted or made private.</p>
            <a href={href("versions")}>See the versions</a>
          </Empty>
        ) : shown ? (
          <shown.Screen />
        ) : (
          <Empty icon="map" title="There is no such screen">
            <a href={href("map")}>Go to the map</a>
          </Empty>
        )}
      </main>
      <Dialogs />
      <Toasts />
    </SessionContext.Provider>
  );
}
