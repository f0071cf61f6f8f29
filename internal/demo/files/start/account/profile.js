export function emailOf(user) {
  return user.email;
}
