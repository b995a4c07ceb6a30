// Package classify reads failures. It is the one place where the prose of an error is read, and
// what it learns leaves as a typed value.
//
// A reply is read in three steps. Its envelope, whether JSON, events or plain text, is reduced to
// evidence: a status, codes, sentences and the limit that they name. The first rule that matches
// the evidence gives the class; the built-in rules are the tables in the meaning files. Then the
// hints in the headers, fields and prose give the time to come back, and a very short or very long
// wait corrects the class.
//
// A Go error takes the same path, as the reply that it exposes or that its text describes, unless
// it is a network failure or one of our own stops.
//
// Package policy is the public face of [Classifier], and documents the values that the two share.
package classify
