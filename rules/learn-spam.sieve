# IMAPSieve: a message that is moved into Junk is spam.
require ["vnd.dovecot.pipe", "copy", "imapsieve", "environment", "variables"];

if environment :matches "imap.user" "*" {
    pipe :copy "spamc-tell" ["spam", "${1}"];
}
