import { primaryEmail } from "./profile.js";

export function settingsPage(user) {
  return { primary: primaryEmail(user), others: user.emails.slice(1) };
}
