// Package install holds the test that installs Weft from outside its checkout,
// as a user would. It runs under make test-install.
package install
