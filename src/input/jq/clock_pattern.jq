# For use inside a string: a pattern for HH:MM[:SS[.f]], which captures the
# hours as H, the minutes as M, the seconds as S and the fraction as f.
(?<H>[0-2][0-9]):(?<M>[0-5][0-9])(:(?<S>[0-6][0-9])(\\.(?<f>[0-9]+))?)?
