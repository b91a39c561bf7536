# IMAPSieve: a message that is moved out of Junk is ham, unless it goes to Trash.
require ["vnd.dovecot.pipe", "copy", "imapsieve", "environment", "variables"];

if environment :matches "imap.mailbox" ["*Trash*", "*Deleted*", "Bin", "*Junk*", "*Spam*"] {
    stop;
}
if environment :matches "imap.user" "*" {
    pipe :copy "spamc-tell" ["ham", "${1}"];
}
