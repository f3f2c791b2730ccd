import { token, tryToken } from "../api.js";
import { field, fill, h, input, prose, trouble } from "../dom.js";

export function signIn({ show }, wasRefused, then) {
  const secret = input("token", "", { type: "password", required: true, autofocus: true, pattern: "\\s*[!-~]+\\s*" });
  const failure = h("div.stack", wasRefused && trouble(new Error("Your token is no longer valid. Enter another.")));

  async function onsubmit(event) {
    event.preventDefault();
    try {
      await tryToken(secret.value.trim());
    } catch (error) {
      return fill(failure, trouble(error));
    }
    token.set(secret.value.trim());
    then();
  }

  show(h(
    "form.card.narrow",
    { onsubmit },
    h("h1", "Sign in"),
    h("p.quiet", prose("This server needs a token. Its operator makes one with `benchd token create NAME --scope read`, or `submit` to run jobs too.")),
    field("Token", secret),
    failure,
    h("button.primary", "Sign in"),
  ));
}
