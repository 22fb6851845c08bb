/** @file Shows a queue of findings one at a time, with a list of those around it. */

import { address, go, linkToOnly } from "./address.js";
import { get } from "./api.js";
import { cursor } from "./cursor.js";
import { byId, element, fill, quoted, userText } from "./dom.js";
import { on } from "./events.js";
import { Listing } from "./listings.js";
import { clamp, formatCount } from "./numbers.js";
import { set } from "./set.js";

export const QUEUE_TITLES = {
  duplicates: "Duplicates",
  labels: "Suspect labels",
  signers: "Signers",
  errors: "Model's errors",
};
const PAGE_ITEMS = 20;
const REFRESH_MILLISECONDS = 300;

let refreshTimer = null;

/** The clips of one finding. Its subjects are those to decide on, and the others are examples to compare them with. */
class FindingListing extends Listing {
  isFinding = true;

  constructor(queue, item, total) {
    const sections = item.groups.map((group) => sectionOf(queue, item, group));
    const rows = item.groups.flatMap((group) => group.clips.map((row) => ({ ...row, role: group.role })));
    super(sections, rows, { hasHeadings: true });
    this.queue = queue;
    this.item = item;
    this.total = total;
  }

  /** The rows of the subjects that are shown. */
  get subjects() {
    return [...this.rows.values()].filter((row) => row.role === "subject");
  }

  /** Whether it has no more subjects than are shown. */
  get isWhole() {
    return this.item.groups.every((group) => group.role !== "subject" || group.total === group.clips.length);
  }

  async allIds() {
    const answer = await get("ids", { queue: this.queue, item: this.item.item });
    return answer.ids;
  }
}

function titleOf(group) {
  if (group.role === "example") {
    return `Examples of ${quoted(group.heading)}`;
  }
  return group.heading || (group.total === 1 ? "This clip" : "These clips");
}

/** Returns the few words that tell a finding from the others of its queue. */
function summaryOf(queue, { groups, suggested }) {
  const subjectGroups = groups.filter((group) => group.role === "subject");
  const labels = subjectGroups[0].clips.map((row) => (row.was.label ?? row.label) || row.id);
  const names = queue === "signers" ? subjectGroups.map((group) => group.heading) : [...new Set(labels)];
  const parts = names.flatMap((name, number) => [number > 0 && ", ", userText(name)]);
  return suggested ? [...parts, " → ", userText(suggested)] : parts;
}

function sectionOf(queue, item, group) {
  const section = { title: titleOf(group), count: group.clips.length };
  if (group.total > group.clips.length) {
    const [first] = group.clips;
    const subjects = { queue, item: item.item, signer: queue === "signers" ? (first.signer ?? "") : null };
    section.link = linkToOnly(group.role === "subject" ? subjects : { label: first.label });
    section.linkText = group.role === "subject" ? `all ${formatCount(group.total)}` : "more";
  }
  return section;
}

function linkToFinding(queue, number) {
  return linkToOnly({ tab: queue, item: number });
}

function fetchPage(queue, number, signal) {
  const offset = number - (number % PAGE_ITEMS);
  return get(`queues/${encodeURIComponent(queue)}`, { offset, limit: PAGE_ITEMS }, signal);
}

/** Returns the number of a queue's first finding that is not done, or 0 if all are. */
export async function firstOpenFinding(queue, signal) {
  const page = await get(`queues/${encodeURIComponent(queue)}`, { limit: 1 }, signal);
  return page.first_open ?? 0;
}

/** Returns the listing of a queue's finding, which is empty if the queue is. */
export async function openFinding(queue, wantedNumber, signal) {
  const total = set.queues.find((each) => each.name === queue)?.total ?? 0;
  if (total === 0) {
    return Listing.empty();
  }
  const number = clamp(wantedNumber, 0, total - 1);
  const page = await fetchPage(queue, number, signal);
  showList(queue, page, number);
  return new FindingListing(queue, page.items[number % PAGE_ITEMS], page.total);
}

function showList(queue, { items, total }, currentNumber) {
  const lines = items.map((item) => {
    const number = element("span", { className: "quiet" }, formatCount(item.item + 1));
    const size = queue === "signers" ? formatCount(item.groups.reduce((sum, group) => sum + group.total, 0)) : "";
    const state = element("span", { className: "quiet" }, item.is_done ? "✓" : size);
    const properties = { className: "choice", href: linkToFinding(queue, item.item) };
    const summary = element("span", { className: "one-line" }, ...summaryOf(queue, item));
    const link = element("a", properties, number, summary, state);
    link.setAttribute("aria-current", item.item === currentNumber);
    return link;
  });
  fill(byId("finding-list"), ...lines);

  const start = items[0].item;
  const end = start + items.length;
  fill(
    byId("finding-pages"),
    start > 0 && element("a", { href: linkToFinding(queue, start - 1) }, "Earlier"),
    element("a", { href: linkToOnly({ queue }) }, "All as a grid"),
    end < total && element("a", { href: linkToFinding(queue, end) }, "Later"),
  );
}

async function refreshList() {
  const { listing } = cursor;
  if (listing.isFinding) {
    // If this fails, the list only lacks its newest ticks.
    const page = await fetchPage(listing.queue, listing.item.item).catch(() => null);
    if (page && listing === cursor.listing) {
      showList(listing.queue, page, listing.item.item);
    }
  }
}

/** Returns whether there is a finding so many places after the one that is shown, or before it. */
export function hasFinding(places) {
  const { isFinding, item, total } = cursor.listing;
  return Boolean(isFinding) && item.item + places >= 0 && item.item + places < total;
}

/** Shows the finding so many places after the one in the address, or before it. */
export function moveToFinding(places) {
  const { queue, total } = cursor.listing;
  const number = clamp(Number(address().get("item")) + places, 0, total - 1);
  go(linkToFinding(queue, number));
}

/** Keeps the finding's title and the list's ticks up to date. */
export function startFindings() {
  on(["listing"], () => {
    const { isFinding, queue, item, total } = cursor.listing;
    byId("finding-bar").hidden = !isFinding;
    if (isFinding) {
      byId("finding-number").textContent = `${formatCount(item.item + 1)} of ${formatCount(total)}`;
      fill(byId("finding-title"), item.title, ": ", ...summaryOf(queue, item));
      byId("finding-list").querySelector("[aria-current=true]")?.scrollIntoView({ block: "nearest" });
    }
  });
  on(["table"], () => {
    clearTimeout(refreshTimer);
    refreshTimer = setTimeout(refreshList, REFRESH_MILLISECONDS);
  });
}
