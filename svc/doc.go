// Package svc makes a host's services be what a program says they should be,
// and reports truthfully what happened.
//
// Get a [Manager] from package backends, or from [New] with the fake backend in
// a test. Describe services with [Spec] and pass them to [Manager.Ensure], or
// control one at a time through [Service].
//
// Ensure keeps these promises on every backend:
//
//   - A second run changes nothing.
//   - A service counts as running only once it has stayed up and passed its probe.
//   - A definition that svckit did not write is never replaced, shadowed or removed.
//   - No restart is lost, even when a run is killed.
//   - A bad change stops at the first instance, and the earlier files come back.
//   - One service's failure holds up only those that come after it.
//   - An invalid request changes nothing.
//   - Names, arguments and environment arrive byte for byte, or are refused.
//   - Runs that change something take turns, across processes too.
//   - A program can restart the service that it runs in.
package svc
