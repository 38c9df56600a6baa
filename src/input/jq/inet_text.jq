# Gives an address its netmask if it has none, as a cast of inet to text does.
if contains("/") then .
elif contains(":") then . + "/128"
else . + "/32"
end
