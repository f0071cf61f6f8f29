import { primaryEmail } from "../account/profile.js";
import { sendMail } from "../mail/send.js";

export function sendReset(user, link) {
  sendMail(primaryEmail(user), "Reset your password", link);
}
