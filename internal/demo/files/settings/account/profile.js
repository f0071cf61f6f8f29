export function primaryEmail(user) {
  return user.emails[0];
}
