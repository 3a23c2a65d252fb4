//! Tells a picture for a terminal from the other things that a terminal would obey, such as writing to the clipboard.

use std::sync::LazyLock;

use regex::bytes::Regex;

/// Any medium but `t=d` would have the terminal read, or delete, a file of the person's.
const KITTY: &str = r"_G(?:(?:t=d|[a-su-zA-Z]=(?:-?[0-9]+|[a-zA-Z]))(?:,|\b))*(?:;[0-9a-zA-Z+/=]*)?\x1b\\";
const SIXEL: &str = r"P[0-9;]*q[ -~\r\n]*\x1b\\";
const ITERM_OPTION: &str = r"(?:name|size|width|height|preserveAspectRatio|type|doNotMoveCursor)=[0-9a-zA-Z+/=%.]*";
/// Saving, restoring, hiding and moving the cursor, and where a sixel leaves it, which is how a picture is placed.
const CURSOR: &str = r"[78]|\[\?(?:25|80|8452)[hl]|\[[su]|\[[0-9;]*[A-DH]";

static PICTURE: LazyLock<Option<Regex>> = LazyLock::new(|| {
    // Without `inline=1` it is a download.
    let iterm =
        format!(r"\]1337;File=(?:{ITERM_OPTION};)*inline=1(?:;{ITERM_OPTION})*:[0-9a-zA-Z+/=\r\n]*(?:\x07|\x1b\\)");
    Regex::new(&format!(r"(?-u)\A(?:\x1b(?:{KITTY}|{SIXEL}|{iterm}|{CURSOR}))*\z")).ok()
});

/// The bytes are whole kitty, sixel or iTerm2 pictures, and nothing else but moves of the cursor.
pub fn is_picture(bytes: &[u8]) -> bool {
    PICTURE.as_ref().is_some_and(|picture| picture.is_match(bytes))
}

#[cfg(test)]
mod tests {
    use super::is_picture;

    const KITTY: &str = "\x1b_Ga=T,f=24,s=1,v=1,z=-1;AAAA\x1b\\";

    #[test]
    fn pictures_pass_with_the_moves_that_place_them() {
        for picture in [
            KITTY,
            "\x1b7\x1b[3;4H\x1b_Ga=t,t=d,m=1;AAAA\x1b\\\x1b_Gm=0;AA==\x1b\\\x1b8",
            "\x1b[?25l\x1b[?80l\x1bPq~\x1b\\\x1b[?25h",
            "\x1b_Ga=d,d=i,i=7\x1b\\",
            "\x1bP0;1q\"1;1;2;2#0;2;0;0;0#0~~$-\x1b\\",
            "\x1b]1337;File=size=3;inline=1;width=50%:AAAA\x07",
        ] {
            assert!(is_picture(picture.as_bytes()), "{picture:?}");
        }
    }

    #[test]
    fn nothing_else_does_before_or_after_one() {
        for other in [
            "text",
            "\x1b]52;c;AAAA\x07",
            "\x1b[6n",
            "\x1b[?1049l",
            "\x1b_Ga=T,t=t;L3RtcC9h\x1b\\",
            "\x1b_Ga=Tt=f;L3RtcC9h\x1b\\",
            "\x1b_Ga=T;AAAA",
            "\x1bP$qm\x1b\\",
            "\x1bPq\u{9d}52;c;AAAA\x1b\\",
            "\x1bPtmux;\x1b\x1b]0;title\x07\x1b\\",
            "\x1b]1337;File=name=YQ==:AAAA\x07",
            "\x1b]1337;File=inline=1;inline=0:AAAA\x07",
        ] {
            for bytes in [other.to_owned(), format!("{KITTY}{other}"), format!("{other}{KITTY}")] {
                assert!(!is_picture(bytes.as_bytes()), "{bytes:?}");
            }
        }
    }
}
