// Package released tests that stores written by commit 6cf0493 still resume and read whole. It has
// only tests.
//
// If one fails, users' stores would no longer open: mend the code or add a migration, and keep the
// files in testdata. To make the files of another release, copy this folder into a module that
// requires that release, and run its tests with -write and an empty folder.
package released
