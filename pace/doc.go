// Package pace holds the limits that you can set on calls, and what a transport reports about them.
//
// Calls that share a host, an account and a model share a lane, which a [Key] names. A lane learns
// the provider's limits from its replies, so most programs set nothing. To stay below what the
// provider allows, give a transport [Limits], for every lane or for each Key. A [Status] says what
// one lane is doing, and which limits it keeps to.
//
// The rest is for the author of a store. A [Store] remembers across restarts that a quota or a
// balance is spent, and a [Pacer] also shares limits and holds between machines.
package pace
