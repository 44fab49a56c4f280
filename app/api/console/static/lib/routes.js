// Addresses within the console: #/GALLERY/VIEW or #/GALLERY/VIEW/ID, and then a query for searches and filters.

export function linkTo(...segments) {
  return `#/${segments.map(encodeURIComponent).join("/")}`;
}

/** `address` with the values of `query` that are not null. A list repeats its name. */
export function withQuery(address, query) {
  const given = Object.entries(query)
    .flatMap(([name, value]) => [value].flat().map((each) => [name, each]))
    .filter(([, value]) => (value ?? null) !== null);
  return given.length ? `${address}?${new URLSearchParams(given)}` : address;
}

export function currentRoute() {
  const [address, query] = location.hash.split("?");
  try {
    const [gallery, view, id] = address.split("/").slice(1).map(decodeURIComponent);
    return { gallery, view, id, query: Object.fromEntries(new URLSearchParams(query)) };
  } catch {
    return { query: {} }; // a mistyped escape
  }
}

/** Writes `query` into the present address, so that Back and reload find it. The view is not drawn again. */
export function rememberQuery(query) {
  history.replaceState(null, "", withQuery(location.hash.split("?")[0], query));
}
