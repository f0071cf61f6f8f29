export function sendMail(to, subject, body) {
  console.log(JSON.stringify({ to, subject, body }));
}
