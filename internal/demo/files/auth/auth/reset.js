import { emailOf } from "../account/profile.js";
import { sendMail } from "../mail/send.js";

export function sendReset(user, link) {
  sendMail(emailOf(user), "Reset your password", link);
}
