// Numbers and times, as the terminal words them.

export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
export const percent = (share) => `${share * 100}%`;
const two = (value) => String(value).padStart(2, "0");
export const number = new Intl.NumberFormat("en-US").format;
export const compact = new Intl.NumberFormat("en-US", { notation: "compact", maximumFractionDigits: 1 })
  .format;
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const dollars = (amount, withCents = false) =>
  `$${amount >= 100 && !withCents ? number(Math.round(amount)) : amount.toFixed(amount >= 0.1 || !amount ? 2 : 4)}`;

export function lasting(ms) {
  if (ms < 999.5) return `${Math.round(ms)}ms`;
  if (ms < 59950) return `${(ms / 1000).toFixed(1)}s`;
  const seconds = Math.round(ms / 1000);
  const minutes = Math.floor(seconds / 60);
  return minutes < 60
    ? `${minutes}m${two(seconds % 60)}s`
    : `${Math.floor(minutes / 60)}h${two(minutes % 60)}m`;
}

export function clock(time, withDay = false) {
  const date = new Date(time);
  const day = `${date.getFullYear()}-${two(date.getMonth() + 1)}-${two(date.getDate())} `;
  return (withDay ? day : "") + [date.getHours(), date.getMinutes(), date.getSeconds()].map(two).join(":");
}
