// Keeps in the address how far down a list the reader is, so that Back, a reload and a copied link return there.

import { address, amend, wholeNumber } from "./address.js";
import { byId } from "./dom.js";

const ITEMS = ":is(ol.stack, ol.timeline, ol.neighbours) > li";

/** The item to scroll to once the page has loaded, counted from 1. */
let wanted = 0;

const items = () => [...byId("page").querySelectorAll(ITEMS)];
const isLoading = () => byId("page").querySelector(".waiting") !== null;

/** Call this when a page has been put in the frame. */
export function returnToPlace() {
  wanted = wholeNumber(address().parameters.at);
  scrollTo(0, 0);
}

export function notePlace() {
  if (wanted || isLoading()) return;
  const listed = items();
  const hasReachedList = listed.length > 0 && listed[0].getBoundingClientRect().top < 1;
  const onTop = listed.findIndex((item) => item.getBoundingClientRect().bottom > 1);
  amend({ at: hasReachedList ? onTop + 1 : 0 });
}

function onSettled() {
  if (!wanted || isLoading()) return;
  items()[wanted - 1]?.scrollIntoView();
  wanted = 0;
}

history.scrollRestoration = "manual";
addEventListener("scrollend", notePlace);
// A link may be followed before the scrolling has ended.
addEventListener("click", notePlace, { capture: true });
byId("page").addEventListener("settled", onSettled);
