\set bytes random(200, 50000)
INSERT INTO events_web VALUES (now(), (ARRAY['US', 'DE', 'JP'])[1 + :bytes % 3], 'phone', '30', :bytes);
